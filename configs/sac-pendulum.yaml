# SAC tuned for Pendulum-v1. Applies by itself.
algo: sac
env: Pendulum-v1
steps: 100_000
# It has no registered threshold.
target_score: -200
reward: {scale: 0.1}
gamma: 0.98
learning_starts: 1000
optimizer: {lr: 0.000878, schedule: linear, final_fraction: 0.1, schedule_steps: 20_000}
critic_lr: 0.00779
eval: {every_steps: 500}
n_step: 2
target: {tau: 0.0826}
temperature: {initial: 0.0269}
