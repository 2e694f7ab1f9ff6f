# How many planning updates a real one is worth, with a model and with replay.
title: The planning ratio
description: >-
  One worker and one planner on CartPole-v1, held to a ratio of planning updates to real ones. The planner imagines its
  transitions with a learned model, or as a control replays real ones.
base:
  algo: dyna-q
  env: CartPole-v1
  workers: 1
  stop_at_target: false
  log.every_seconds: 0.1
budget: {steps: 5000}
seeds: 15
variations:
  - {name: "off", planning.mode: "off"}
  - {group: model, name: ratio 1, planning.ratio: 1}
  - {group: model, name: ratio 2, planning.ratio: 2}
  - {group: model, name: ratio 4, planning.ratio: 4}
  - {group: model, name: ratio 8, planning.ratio: 8}
  - {group: replay, name: ratio 1, planning: {model: replay, ratio: 1}}
  - {group: replay, name: ratio 4, planning: {model: replay, ratio: 4}}
  - {group: replay, name: ratio 8, planning: {model: replay, ratio: 8}}
