# DQN for MinAtar's games, tuned on Breakout. Applies by itself to each. Needs the minatar extra.
algo: dqn
env: MinAtar/Breakout-v1
steps: 2_000_000
network: {convolutions: null, hidden: [128]} # On boards this small, the compiled perceptron learns sooner.
batch_size: 32
update_every: 4
double: false
target: {tau: 1, every: 100}
exploration: {end: 0.03, over: 50_000}
eval: {every_steps: 20_000}
