# Dyna-Q with an ensemble model, tuned for few real steps on LunarLander-v3. Applies by itself.
algo: dyna-q
env: LunarLander-v3
steps: 1_000_000
retry_every: 100_000
gamma: 0.995
n_step: 10
update_every: 2
replay: {capacity: 50_000}
reward: {scale: 0.1}
optimizer: {lr: 0.001}
target: {tau: 0.06}
exploration: {end: 0.02, over: 5000}
eval: {every_steps: 1000}
planning:
  model: ensemble
  ratio: 2
  rollout: 30
  exploration: 0.05
  ensemble: {size: 2, max_disagreement: 0.05}
