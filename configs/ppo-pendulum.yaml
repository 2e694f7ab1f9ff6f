# PPO tuned for Pendulum-v1. Applies by itself.
algo: ppo
env: Pendulum-v1
steps: 500_000
# It has no registered threshold.
target_score: -200
normalize_observations: true
reward: {scale: 0.1}
envs_per_worker: 4
rollout_steps: 128
gamma: 0.95
gae_lambda: 0.8
entropy_bonus: 0.01
output_penalty: 0.01
network: {activation: relu}
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.1, schedule_steps: 80_000}
critic_lr: 0.003
