# V-trace tuned for CartPole-v1. Applies by itself.
algo: vtrace
env: CartPole-v1
steps: 500_000
normalize_observations: true
reward: {scale: 0.1}
optimizer: {lr: 0.002}
eval: {every_steps: 1000, screen_episodes: 2}
