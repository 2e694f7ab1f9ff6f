# A3C for Atari games, on small frames. Applies by itself to each. Needs the atari extra.
algo: a3c
env: ALE/Pong-v5
steps: 4_000_000
atari: {screen_size: 42, episodic_life: true}
frame_stack: 3
envs_per_worker: 8
network: {convolutions: narrow}
gamma: 0.98
rollout_steps: 10
optimizer: {name: adam, lr: 0.001, eps: 0.00001, clip_norm: 0.5, schedule: linear, final_fraction: 0.05}
eval: {every_steps: 250_000, episodes: 10, screen_episodes: 2}
checkpoint: {every_seconds: 300}
log: {every_seconds: 5}
