# DQN tuned for MountainCar-v0. Applies by itself.
algo: dqn
env: MountainCar-v0
steps: 500_000
# The velocity spans only ±0.07.
rescale_observations: true
# Random actions never reach the flag. What explores is that every step costs, so states not yet visited look
# better than the rest. A long horizon and a slow target keep that so until the flag is found.
gamma: 0.999
target: {tau: 0.02, every: 4}
exploration: {end: 0.01, over: 2000}
n_step: 5
learning_starts: 500
replay: {capacity: 20_000}
reward: {scale: 0.1}
optimizer: {lr: 0.002}
eval: {every_steps: 1000}
