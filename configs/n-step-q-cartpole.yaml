# n-step Q-learning tuned for CartPole-v1. Applies by itself.
algo: n-step-q
env: CartPole-v1
steps: 1_000_000
envs_per_worker: 2
rollout_steps: 20
n_step: 20
reward: {scale: 0.1}
gamma: 0.999
optimizer: {lr: 0.00587}
exploration: {over: 2000}
target: {tau: 0.131}
eval: {every_steps: 1000, screen_episodes: 2}
