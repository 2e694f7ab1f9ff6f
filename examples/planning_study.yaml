# The study that planning_study.py runs.
title: Planning on the Dyna maze
base: {algo: dyna-q, env: hogwild/DynaMaze-v0, workers: 1, serial: true, eval.episodes: 2, planning.mode: inline}
grid:
  planning.ratio: [0, 5, 50]
budget: {episodes: 20}
seeds: 4
