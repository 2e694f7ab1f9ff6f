# A3C tuned for Acrobot-v1. Applies by itself.
algo: a3c
env: Acrobot-v1
steps: 500_000
normalize_observations: true
reward: {scale: 0.1}
gae_lambda: 0.95
optimizer: {lr: 0.0005}
critic_lr: 0.002
