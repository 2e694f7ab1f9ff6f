# Dyna-Q with an ensemble model, tuned for LunarLander-v3. Applies by itself.
algo: dyna-q
env: LunarLander-v3
steps: 1_000_000
retry_every: 100_000
gamma: 0.997
n_step: 10
update_every: 2
replay: {capacity: 24_000}
reward: {scale: 0.1}
# At a constant rate the policy keeps swinging around the target.
optimizer: {lr: 0.002, schedule: linear, final_fraction: 0.1, schedule_steps: 60_000}
target: {tau: 0.06}
exploration: {end: 0.02, over: 15_000}
eval: {every_steps: 1000}
planning:
  model: ensemble
  ratio: 1
  rollout: 30
  exploration: 0.05
  ensemble: {size: 2, max_disagreement: 0.05}
