# PPO tuned for LunarLander-v3. Applies by itself.
algo: ppo
env: LunarLander-v3
steps: 1_000_000
normalize_observations: true
reward: {scale: 0.05}
envs_per_worker: 4
gamma: 0.997
batch_size: 128
entropy_bonus: 0.01
optimizer: {lr: 0.0005, schedule: linear, final_fraction: 0.1}
critic_lr: 0.002
eval: {every_steps: 4000}
