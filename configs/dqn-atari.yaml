# DQN for Atari games, on small frames, tuned on Pong. Applies by itself to each. Needs the atari extra.
algo: dqn
env: ALE/Pong-v5
steps: 900_000
atari: {screen_size: 42, episodic_life: true}
frame_stack: 3
envs_per_worker: 8
network: {convolutions: narrow, layer_norm: true}
dueling: true
double: false
gamma: 0.98
n_step: 5
action_gap: 0.6
batch_size: 32
update_every: 4
learning_starts: 5_000
replay: {capacity: 500_000}
optimizer: {lr: 0.0007, eps: 0.00001, clip_norm: 10, schedule: linear, final_fraction: 0.03}
target: {tau: 1, every: 200}
exploration: {end: 0.01, over: 20_000}
eval: {every_steps: 300_000, episodes: 10, screen_episodes: 2}
log: {every_seconds: 5}
