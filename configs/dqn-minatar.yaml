# DQN for MinAtar's games, tuned on Breakout. Applies by itself to each. Needs the minatar extra.
algo: dqn
env: MinAtar/Breakout-v1
steps: 2_000_000
