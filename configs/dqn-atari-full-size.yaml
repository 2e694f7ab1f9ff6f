# DQN for Atari at full size. Applies by itself with the nature network or your own module. Needs the atari extra.
algo: dqn
env: ALE/Pong-v5
steps: 10_000_000
network: {convolutions: nature}
batch_size: 32
update_every: 4
learning_starts: 10_000
replay: {capacity: 100_000}
optimizer: {lr: 0.0001, eps: 0.00015, clip_norm: 10}
double: false
target: {tau: 1, every: 250}
exploration: {end: 0.01, over: 100_000}
eval: {every_steps: 100_000, episodes: 10, screen_episodes: 2}
log: {every_seconds: 5}
