# Sarsa tuned for Acrobot-v1. Applies by itself.
algo: sarsa
env: Acrobot-v1
steps: 400_000
envs_per_worker: 16
rollout_steps: 1
reward: {scale: 0.1}
optimizer: {name: adam, lr: 0.002, schedule: linear, final_fraction: 0.1, schedule_steps: 100_000}
exploration: {over: 10_000}
target: {tau: 0.3}
