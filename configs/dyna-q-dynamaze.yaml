# Tabular Dyna-Q on hogwild/DynaMaze-v0. Applies by itself.
algo: dyna-q
env: hogwild/DynaMaze-v0
episodes: 50
gamma: 0.95
exploration: {start: 0.1, end: 0.1}
planning: {ratio: 5}
# Every path to the goal scores 1, so a score cannot tell a better policy from an earlier one.
eval: {every_steps: null, max_episode_steps: 100}
