# Tabular Dyna-Q+ on hogwild/BlockingMaze-v0. Applies by itself.
algo: dyna-q
env: hogwild/BlockingMaze-v0
# Each worker has a maze of its own, which changes after its own steps.
workers: 1
steps: 3000
gamma: 0.95
optimizer: {lr: 1}
exploration: {start: 0.1, end: 0.1}
planning: {model: table, ratio: 10, bonus: 1e-4}
# Every path to the goal scores 1, so a score cannot tell a better policy from an earlier one.
eval: {every_steps: null, max_episode_steps: 100, env_kwargs: {change_after: 0}}
