# n-step Q-learning tuned for Acrobot-v1. Applies by itself.
algo: n-step-q
env: Acrobot-v1
steps: 400_000
envs_per_worker: 16
rollout_steps: 2
reward: {scale: 0.1}
optimizer: {name: adam, lr: 0.002, schedule: linear, final_fraction: 0.1, schedule_steps: 100_000}
exploration: {over: 10_000}
target: {tau: 0.3}
# Some attempts never see the goal.
retry_every: 130_000
