# One-step actor-critic tuned for CartPole-v1. Applies by itself.
algo: actor-critic
env: CartPole-v1
steps: 500_000
normalize_observations: true
reward: {scale: 0.1}
rollout_steps: 8
optimizer: {lr: 0.0003}
critic_lr: 0.003
eval: {every_steps: 1000, screen_episodes: 2}
