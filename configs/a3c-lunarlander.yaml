# A3C on LunarLander-v3, which it solves only on some seeds. Applies by itself.
algo: a3c
env: LunarLander-v3
steps: 1_000_000
normalize_observations: true
reward: {scale: 0.1}
gamma: 0.999
gae_lambda: 0.8
network: {activation: relu}
rollout_steps: 16
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.2, schedule_steps: 250_000}
critic_lr: 0.002
eval: {every_steps: 4000}
