# For `hogwild study`: learning at the staleness of 16 and of 64 workers, in serial mode.
title: Learning with stale gradients
description: >-
  Serial workers take single steps in turn. A DQN gradient is held back for as many updates as there are other workers,
  which is more than real ones would see. An A3C gradient is that old by itself, since its weights date from the start of its rollout.
base: {serial: true, env: CartPole-v1}
seeds: 10
curves: [score by steps]
variations:
  - {group: dqn, name: 1 worker, workers: 1}
  - {group: dqn, name: 16 workers, workers: 16, gradient_delay: 15}
  - {group: dqn, name: 64 workers, workers: 64, gradient_delay: 63}
  - {group: a3c, name: 1 worker, algo: a3c, workers: 1}
  - {group: a3c, name: 16 workers, algo: a3c, workers: 16, gradient_delay: 0}
  - {group: a3c, name: 64 workers, algo: a3c, workers: 64, gradient_delay: 0}
