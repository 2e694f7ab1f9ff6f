# DQN for Atari with the frames and network of Mnih et al. 2015, Adam and 3-step returns. Needs the atari extra.
algo: dqn
env: ALE/Pong-v5
steps: 10_000_000
atari: {screen_size: 84, episodic_life: true}
frame_stack: 4
envs_per_worker: 4
network: {convolutions: nature, hidden: [512], layer_norm: false}
dueling: false
double: false
gamma: 0.99
n_step: 3
action_gap: 0
batch_size: 32
update_every: 4
learning_starts: 10_000
replay: {capacity: 100_000}
optimizer: {lr: 0.0001, eps: 0.00015, clip_norm: 10, schedule: constant, schedule_steps: null, final_fraction: 0}
target: {tau: 1, every: 250}
exploration: {end: 0.01, over: 100_000}
eval: {every_steps: 100_000, episodes: 10, screen_episodes: 2}
log: {every_seconds: 5}
