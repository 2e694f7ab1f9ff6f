# Lock-free updates against a lock and a barrier, with cheap steps, dear steps and too few cores.
title: Hogwild against locks
description: >-
  DQN on CartPole-v1. A lock costs little while the environment is most of the work, and much while updates are. With
  more workers than cores, a worker can also lose its core while the others wait for it.
base: {algo: dqn, env: CartPole-v1, workers: 2}
budget: {steps: 100_000}
seeds: 12
variations:
  - {group: cheap steps, name: hogwild}
  - {group: cheap steps, name: locked, sync: locked}
  - {group: cheap steps, name: synchronous, sync: synchronous}
  - {group: steps of 0.2 ms, name: hogwild, step_cost: 2e-4}
  - {group: steps of 0.2 ms, name: locked, step_cost: 2e-4, sync: locked}
  - {group: steps of 0.2 ms, name: synchronous, step_cost: 2e-4, sync: synchronous}
  - {group: 8 workers, name: hogwild, workers: 8}
  - {group: 8 workers, name: locked, workers: 8, sync: locked}
  - {group: 8 workers, name: synchronous, workers: 8, sync: synchronous}
