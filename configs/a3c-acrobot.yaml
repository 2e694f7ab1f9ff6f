# A3C tuned for Acrobot-v1. Applies by itself.
algo: a3c
env: Acrobot-v1
steps: 500_000
normalize_observations: true
reward: {scale: 0.1}
gae_lambda: 0.95
gamma: 0.98
optimizer: {lr: 0.00185}
critic_lr: 0.00168
