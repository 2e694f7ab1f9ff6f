# Dyna-Q with an ensemble model, tuned for few real steps on LunarLander-v3. Applies by itself.
algo: dyna-q
env: LunarLander-v3
steps: 1_000_000
retry_every: 150_000
gamma: 0.995
n_step: 10
update_every: 2
replay: {capacity: 24_000}
reward: {scale: 0.1}
optimizer: {lr: 0.002}
target: {tau: 0.03}
exploration: {end: 0.02, over: 8000}
eval: {every_steps: 1000}
planning:
  model: ensemble
  ratio: 2
  rollout: 10
  exploration: 0.03
  ensemble: {size: 2, max_disagreement: 0.1}
