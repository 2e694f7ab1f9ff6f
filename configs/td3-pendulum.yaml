# TD3 tuned for Pendulum-v1. Applies by itself.
algo: td3
env: Pendulum-v1
steps: 100_000
# It has no registered threshold.
target_score: -200
reward: {scale: 0.1}
learning_starts: 500
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.1, schedule_steps: 20_000}
critic_lr: 0.003
eval: {every_steps: 500}
n_step: 2
target: {tau: 0.04}
exploration: {start: 0.5, end: 0.2, over: 10_000}
