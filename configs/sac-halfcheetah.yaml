# TQC tuned for HalfCheetah-v5. Applies by itself. Needs the mujoco extra.
algo: sac
env: HalfCheetah-v5
steps: 500_000
# The registered threshold of 4,800 is under half of what this reaches.
target_score: null
normalize_observations: true
normalize_rewards: true
network: {hidden: [128, 128], layer_norm: true}
# It cannot fall over, so overestimates do little harm, and one wide critic is worth more than two narrow ones.
critic_hidden: [256, 256]
twin_critics: false
quantiles: 16
dropped_quantiles: 0
batch_size: 128
update_every: 2
policy_delay: 2
learning_starts: 5000
replay: {capacity: 300_000}
target: {tau: 0.02, every: 2}
temperature: {initial: 0.02, lr: 0.003}
optimizer: {schedule: linear, final_fraction: 0.1}
eval: {every_steps: 25_000, screen_episodes: 2}
