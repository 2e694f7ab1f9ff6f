# SAC tuned for Hopper-v5. Applies by itself. Needs the mujoco extra.
algo: sac
env: Hopper-v5
steps: 250_000
normalize_observations: true
normalize_rewards: true
network: {hidden: [128, 128], layer_norm: true}
batch_size: 128
update_every: 4
n_step: 3
learning_starts: 5000
replay: {capacity: 300_000}
target: {tau: 0.02, every: 2}
temperature: {initial: 0.02, lr: 0.003}
optimizer: {schedule: linear, final_fraction: 0.1}
eval: {every_steps: 10_000, screen_episodes: 2}
