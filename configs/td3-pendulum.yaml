# TD3 tuned for Pendulum-v1. Applies by itself.
algo: td3
env: Pendulum-v1
steps: 100_000
# It has no registered threshold.
target_score: -200
reward: {scale: 0.1}
gamma: 0.98
learning_starts: 200
optimizer: {lr: 0.00325, schedule: linear, final_fraction: 0.1, schedule_steps: 20_000}
critic_lr: 0.0151
output_penalty: 0.00752
eval: {every_steps: 500}
n_step: 2
target: {tau: 0.068}
exploration: {start: 0.8, end: 0.2, over: 10_000}
