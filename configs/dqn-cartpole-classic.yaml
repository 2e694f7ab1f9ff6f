# Plain DQN on CartPole-v1: SGD with momentum 0.5, squared loss, a soft target update after each step.
algo: dqn
env: CartPole-v1
steps: 500_000
gamma: 0.99
n_step: 1
dueling: false
double: false
loss: squared
update_every: 1
learning_starts: 500
reward: {scale: 1}
optimizer: {name: sgd, lr: 0.002, momentum: 0.5}
target: {tau: 0.01, every: 1}
exploration: {end: 0.02, over: 5000}
eval: {every_steps: 1000, screen_episodes: 2}
