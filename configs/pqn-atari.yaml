# PQN for Atari games, on small frames. Applies by itself to each. Needs the atari extra.
algo: pqn
env: ALE/Pong-v5
steps: 3_000_000
atari: {screen_size: 42, episodic_life: true}
frame_stack: 3
network: {convolutions: narrow}
envs_per_worker: 16
batch_size: 32
q_lambda: 0.8
optimizer: {lr: 0.0007, schedule: linear, final_fraction: 0.05}
exploration: {end: 0.01, over: 50_000}
eval: {every_steps: 100_000, episodes: 10, screen_episodes: 2}
checkpoint: {every_seconds: 300}
log: {every_seconds: 5}
