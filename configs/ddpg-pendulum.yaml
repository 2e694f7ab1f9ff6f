# DDPG tuned for Pendulum-v1. Applies by itself.
algo: ddpg
env: Pendulum-v1
steps: 100_000
# It has no registered threshold.
target_score: -200
reward: {scale: 0.1}
gamma: 0.98
learning_starts: 500
optimizer: {lr: 0.00134, schedule: linear, final_fraction: 0.1, schedule_steps: 20_000}
critic_lr: 0.011
output_penalty: 0.00815
eval: {every_steps: 500}
n_step: 3
target: {tau: 0.0427}
exploration: {start: 0.3, end: 0.2, over: 10_000}
