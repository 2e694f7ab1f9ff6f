# PPO for a high score on Ant-v5, in three million steps. Needs the mujoco extra.
algo: ppo
env: Ant-v5
steps: 3_000_000
target_score: null
normalize_observations: true
normalize_rewards: true
network: {hidden: [128, 128]}
rollout_steps: 1024
gae_lambda: 0.92
entropy_bonus: 0.001
epochs: 10
batch_size: 128
optimizer: {lr: 0.0005, schedule: linear, final_fraction: 0.05}
eval: {every_steps: 50_000, screen_episodes: 2}
