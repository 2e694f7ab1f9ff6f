# A3C tuned for Pendulum-v1. Applies by itself.
algo: a3c
env: Pendulum-v1
steps: 1_000_000
# It has no registered threshold.
target_score: -200
normalize_observations: true
reward: {scale: 0.1}
envs_per_worker: 4
rollout_steps: 8
gamma: 0.93
gae_lambda: 0.9
entropy_bonus: 0.001
output_penalty: 0.01
network: {activation: relu}
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.1, schedule_steps: 200_000}
critic_lr: 0.003
eval: {every_steps: 4000}
