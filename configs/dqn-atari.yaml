# DQN for Atari games, on small frames, tuned on Pong. Applies by itself to each. Needs the atari extra.
algo: dqn
env: ALE/Pong-v5
steps: 10_000_000
atari: {screen_size: 42}
frame_stack: 2
envs_per_worker: 8
network: {convolutions: narrow}
dueling: true
double: false
batch_size: 32
update_every: 4
learning_starts: 5_000
replay: {capacity: 300_000}
optimizer: {lr: 0.0005, eps: 0.00015, clip_norm: 10}
target: {tau: 1, every: 250}
exploration: {end: 0.01, over: 40_000}
eval: {every_steps: 100_000, episodes: 10, screen_episodes: 2}
checkpoint: {every_seconds: 300}
log: {every_seconds: 5}
