# One-step actor-critic tuned for Acrobot-v1. Applies by itself.
algo: actor-critic
env: Acrobot-v1
steps: 500_000
normalize_observations: true
reward: {scale: 0.1}
rollout_steps: 8
optimizer: {lr: 0.000588}
critic_lr: 0.00184
