# A3C for Atari at full size. Applies by itself with the nature network or your own module. Needs the atari extra.
algo: a3c
env: ALE/Pong-v5
steps: 20_000_000
network: {convolutions: nature}
rollout_steps: 20
optimizer: {lr: 0.0002, clip_norm: 0.5}
eval: {every_steps: 200_000, episodes: 10, screen_episodes: 2}
checkpoint: {every_seconds: 300}
log: {every_seconds: 5}
