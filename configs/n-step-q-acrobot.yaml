# A starting point for n-step Q-learning on Acrobot-v1. Applies by itself.
algo: n-step-q
env: Acrobot-v1
steps: 400_000
envs_per_worker: 4
rollout_steps: 5
reward: {scale: 0.1}
optimizer: {lr: 0.002, schedule: linear, final_fraction: 0.1, schedule_steps: 100_000}
exploration: {over: 10_000}
target: {tau: 0.2}
