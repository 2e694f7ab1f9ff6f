# Dyna-Q with an ensemble model, tuned for few real steps on CartPole-v1. Applies by itself.
algo: dyna-q
env: CartPole-v1
steps: 100_000
gamma: 0.995
n_step: 5
update_every: 1
learning_starts: 100
reward: {scale: 0.1}
optimizer: {lr: 0.004}
target: {tau: 0.2}
exploration: {end: 0.02, over: 500}
eval: {every_steps: 100, screen_episodes: 2}
planning:
  model: ensemble
  ratio: 4
  rollout: 30
  exploration: 0.03
  ensemble: {size: 2, max_disagreement: 0.1, bonus: 0.1}
