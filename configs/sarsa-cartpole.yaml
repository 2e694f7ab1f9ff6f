# Sarsa tuned for CartPole-v1. Applies by itself.
algo: sarsa
env: CartPole-v1
steps: 1_000_000
envs_per_worker: 8
rollout_steps: 2
reward: {scale: 0.1}
gamma: 0.995
optimizer: {lr: 0.00346}
exploration: {over: 5000}
target: {tau: 0.376}
eval: {every_steps: 1000, screen_episodes: 2}
