# TQC with hindsight replay, tuned for highway_env:parking-v0. Applies by itself. Needs pip install highway-env.
algo: sac
env: highway_env:parking-v0
steps: 50_000
# The task's own limit is 500 steps, and a car that has not parked by 100 is only circling.
max_episode_steps: 100
normalize_observations: true
normalize_rewards: true
network: {hidden: [128, 128], layer_norm: true}
critic_hidden: [128, 128, 128]
quantiles: 16
gamma: 0.97
batch_size: 128
gradient_steps: 2
n_step: 3
replay: {capacity: 300_000}
target: {tau: 0.02, every: 2}
temperature: {initial: 0.02, lr: 0.003}
optimizer: {schedule: linear, final_fraction: 0.1}
eval: {every_steps: 5000}
