# The settings that planning_search.py found, apart from those that are presets.
CartPole-v1:
  'replay':
    optimizer.lr: 0.002
    target.tau: 0.2
    n_step: 1
    gamma: 0.99
    exploration.end: 0.1
    exploration.over: 500
    learning_starts: 300
    planning.model: replay
    planning.order: priority
  'off':
    optimizer.lr: 0.004
    target.tau: 0.2
    n_step: 5
    gamma: 0.995
    exploration.end: 0.02
    exploration.over: 500
    learning_starts: 100
    planning.mode: off
    update_every: 1
Acrobot-v1:
  'replay':
    optimizer.lr: 0.001
    target.tau: 0.2
    n_step: 1
    gamma: 0.98
    exploration.end: 0.02
    exploration.over: 1500
    learning_starts: 100
    planning.model: replay
    planning.order: uniform
  'off':
    optimizer.lr: 0.004
    target.tau: 0.2
    n_step: 5
    gamma: 0.995
    exploration.end: 0.02
    exploration.over: 500
    learning_starts: 100
    planning.mode: off
    update_every: 1
LunarLander-v3:
  # For few steps. The preset is for a short time with many workers, so it plans half as much.
  'model':
    optimizer.lr: 0.001
    target.tau: 0.06
    n_step: 10
    gamma: 0.995
    exploration.end: 0.02
    exploration.over: 5000
    replay.capacity: 50000
    planning: {model: ensemble, rollout: 30, exploration: 0.05, ensemble: {size: 2, max_disagreement: 0.05}}
  'replay':
    optimizer.lr: 0.0005
    target.tau: 0.12
    n_step: 10
    gamma: 0.997
    exploration.end: 0.02
    exploration.over: 8000
    replay.capacity: 12000
    planning.model: replay
    planning.order: uniform
  'off':
    optimizer.lr: 0.002
    target.tau: 0.06
    n_step: 3
    gamma: 0.99
    exploration.end: 0.02
    exploration.over: 20000
    replay.capacity: 24000
    planning.mode: off
    update_every: 1
  # So few runs leave the search noisy here. The model's settings above were found by hand, as were the last two.
  'model, by the search':
    optimizer.lr: 0.002
    target.tau: 0.03
    n_step: 10
    gamma: 0.995
    exploration.end: 0.02
    exploration.over: 8000
    replay.capacity: 24000
    planning: {model: ensemble, rollout: 10, exploration: 0.03, ensemble: {size: 2, max_disagreement: 0.1}}
  'off, by hand':
    optimizer.lr: 0.001
    target.tau: 0.06
    n_step: 10
    gamma: 0.997
    exploration.end: 0.02
    exploration.over: 10000
    replay.capacity: 24000
    planning.mode: off
    update_every: 1
  'replay, by hand':
    optimizer.lr: 0.001
    target.tau: 0.06
    n_step: 10
    gamma: 0.997
    exploration.end: 0.02
    exploration.over: 10000
    replay.capacity: 24000
    planning.model: replay
