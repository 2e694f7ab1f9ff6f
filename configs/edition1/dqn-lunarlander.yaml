# DQN tuned for LunarLander-v3. Applies by itself.
algo: dqn
env: LunarLander-v3
steps: 1_000_000
# Nearly every run is solved well before this. One that is not has settled, and explores afresh.
retry_every: 200_000
# The trap is to hover until the step limit. A long horizon, long returns and a short memory all lead out of it.
gamma: 0.997
n_step: 10
replay: {capacity: 24_000}
reward: {scale: 0.1}
# No landing scores this much. Without the limit, about one run in fifty has its values grow for ever.
max_return: 400
optimizer: {lr: 0.002, schedule: linear, final_fraction: 0.25, schedule_steps: 100_000}
target: {tau: 0.06, every: 4}
exploration: {end: 0.02, over: 30_000}
