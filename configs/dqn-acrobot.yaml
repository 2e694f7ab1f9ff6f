# DQN tuned for Acrobot-v1. Applies by itself.
algo: dqn
env: Acrobot-v1
steps: 500_000
learning_starts: 500
reward: {scale: 0.1}
gamma: 0.995
optimizer: {lr: 0.00346}
target: {tau: 0.376, every: 4}
exploration: {end: 0.02, over: 5000}
eval: {every_steps: 1000}
