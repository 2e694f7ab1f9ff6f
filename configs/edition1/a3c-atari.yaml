# A3C for Atari games. Applies by itself to each. Needs the atari extra.
algo: a3c
env: ALE/Pong-v5
steps: 20_000_000
rollout_steps: 20
optimizer: {lr: 0.0002, clip_norm: 0.5}
eval: {every_steps: 200_000, episodes: 10, screen_episodes: 2, max_episode_steps: 27_000}
checkpoint: {every_seconds: 300}
log: {every_seconds: 5}
