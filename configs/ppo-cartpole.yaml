# PPO tuned for CartPole-v1. Applies by itself.
algo: ppo
env: CartPole-v1
steps: 500_000
normalize_observations: true
reward: {scale: 0.1}
rollout_steps: 128
gamma: 0.98
gae_lambda: 0.8
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.05, schedule_steps: 100_000}
critic_lr: 0.003
eval: {every_steps: 1000, screen_episodes: 2}
