# Dyna-Q with an ensemble model, tuned for few real steps on Acrobot-v1. Applies by itself.
algo: dyna-q
env: Acrobot-v1
steps: 100_000
gamma: 0.995
n_step: 1
update_every: 1
learning_starts: 100
reward: {scale: 0.1}
optimizer: {lr: 0.0003}
target: {tau: 0.1}
exploration: {end: 0.02, over: 500}
eval: {every_steps: 100}
planning:
  model: ensemble
  ratio: 4
  rollout: 10
  # The model is least sure where the arm swings highest, so the bonus leads toward the goal.
  ensemble: {size: 2, max_disagreement: 0.1, bonus: 0.1}
