# DQN tuned for CartPole-v1. Applies by itself.
algo: dqn
env: CartPole-v1
steps: 500_000
gamma: 0.999
n_step: 10
dueling: true
loss: squared
learning_starts: 500
reward: {scale: 0.1}
optimizer: {lr: 0.002}
target: {tau: 0.3, every: 4}
exploration: {end: 0.1, over: 5000}
# Good episodes are long and alike, so a short screening says enough.
eval: {every_steps: 1000, screen_episodes: 2}
