# DQN tuned for Acrobot-v1. Applies by itself.
algo: dqn
env: Acrobot-v1
steps: 500_000
learning_starts: 500
reward: {scale: 0.1}
optimizer: {lr: 0.002}
target: {tau: 0.1, every: 4}
exploration: {end: 0.02, over: 5000}
eval: {every_steps: 1000}
