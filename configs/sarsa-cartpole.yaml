# Sarsa tuned for CartPole-v1. Applies by itself.
algo: sarsa
env: CartPole-v1
steps: 1_000_000
envs_per_worker: 8
rollout_steps: 2
reward: {scale: 0.1}
optimizer: {lr: 0.002}
exploration: {over: 10_000}
target: {tau: 0.3}
eval: {every_steps: 1000, screen_episodes: 2}
