# The textbook's figures for Dyna-Q and Dyna-Q+ on its three mazes.
title: Dyna on the textbook's mazes
description: >-
  Figures 8.2, 8.4 and 8.5 of Sutton and Barto 2018. One agent plans inline after each real step. The blocking maze
  changes at step 1,000, and the shortcut opens at step 3,000.
base:
  algo: dyna-q
  workers: 1
  serial: true
  eval.episodes: 2
  planning: {mode: inline, model: table}
seeds: 30
curves:
  Dyna maze: [length by episodes]
  Blocking maze: [total by steps]
  Shortcut maze: [total by steps]
variations:
  - {group: Dyna maze, name: no planning, env: hogwild/DynaMaze-v0, planning.mode: "off"}
  - {group: Dyna maze, name: 5 planning steps, env: hogwild/DynaMaze-v0, planning.ratio: 5}
  - {group: Dyna maze, name: 50 planning steps, env: hogwild/DynaMaze-v0, planning.ratio: 50}
  - {group: Blocking maze, name: Dyna-Q, env: hogwild/BlockingMaze-v0, planning.bonus: 0}
  - {group: Blocking maze, name: Dyna-Q+, env: hogwild/BlockingMaze-v0}
  - {group: Shortcut maze, name: Dyna-Q, env: hogwild/ShortcutMaze-v0, planning.bonus: 0}
  - {group: Shortcut maze, name: Dyna-Q+, env: hogwild/ShortcutMaze-v0}
