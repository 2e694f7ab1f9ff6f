# A3C tuned for CartPole-v1. Applies by itself.
algo: a3c
env: CartPole-v1
steps: 500_000
normalize_observations: true
reward: {scale: 0.1}
gae_lambda: 0.8
optimizer: {lr: 0.0005}
critic_lr: 0.004
eval: {every_steps: 1000, screen_episodes: 2}
