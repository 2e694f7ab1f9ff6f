# SAC tuned for BipedalWalker-v3. Applies by itself.
algo: sac
env: BipedalWalker-v3
steps: 300_000
normalize_observations: true
# A fall costs 100, and an agent that learns that in full stands still. Too low a cost teaches it to dash and fall.
# Scores are still the task's own.
reward: {clip: 10}
gamma: 0.98
network: {hidden: [128, 128], layer_norm: true}
batch_size: 128
update_every: 3
n_step: 3
learning_starts: 5000
replay: {capacity: 300_000}
target: {tau: 0.02, every: 2}
temperature: {initial: 0.02, lr: 0.003}
optimizer: {schedule: linear, final_fraction: 0.1}
eval: {every_steps: 10_000, screen_episodes: 2}
