# Wolpertinger tuned for hogwild/ChannelScheduling-v0. Applies by itself.
algo: wolpertinger
env: hogwild/ChannelScheduling-v0
steps: 50_000
gamma: 0.85
target: {tau: 0.02}
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.05}
critic_lr: 0.002
exploration: {over: 10_000}
eval: {every_steps: 5000}
