# PQN for MinAtar's games, tuned on Asterix. Applies by itself to each. Needs the minatar extra.
algo: pqn
env: MinAtar/Breakout-v1
steps: 2_000_000
network: {convolutions: small}
envs_per_worker: 32
batch_size: 64
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.05}
exploration: {end: 0.03, over: 150_000}
eval: {every_steps: 100_000}
