# PPO tuned for Acrobot-v1. Applies by itself.
algo: ppo
env: Acrobot-v1
steps: 500_000
normalize_observations: true
reward: {scale: 0.1}
gae_lambda: 0.94
critic_lr: 0.003
