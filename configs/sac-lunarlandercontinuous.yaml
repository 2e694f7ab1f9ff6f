# SAC tuned for LunarLanderContinuous-v3. Applies by itself.
algo: sac
env: LunarLanderContinuous-v3
steps: 500_000
reward: {scale: 0.1}
update_every: 2
target: {tau: 0.02, every: 2}
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.1, schedule_steps: 200_000}
critic_lr: 0.002
policy_delay: 2
n_step: 5
# At the usual −2, some seeds settle into hovering.
temperature: {initial: 0.01, target_entropy: 0}
