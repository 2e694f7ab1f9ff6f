# PPO for MinAtar's games, tuned on Breakout. Applies by itself to each. Needs the minatar extra.
algo: ppo
env: MinAtar/Breakout-v1
steps: 2_000_000
network: {convolutions: null, activation: relu} # On boards this small, the compiled perceptron learns sooner.
envs_per_worker: 8
rollout_steps: 128
epochs: 3
batch_size: 128
entropy_bonus: 0.01
optimizer: {lr: 0.002}
eval: {every_steps: 20_000}
