# DDPG tuned for LunarLanderContinuous-v3. Applies by itself.
algo: ddpg
env: LunarLanderContinuous-v3
steps: 500_000
reward: {scale: 0.1}
update_every: 2
target: {tau: 0.02, every: 2}
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.1, schedule_steps: 200_000}
# Long returns lead out of hovering.
gamma: 0.995
n_step: 10
exploration: {start: 0.5, end: 0.2}
