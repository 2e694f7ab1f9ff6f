# SAC tuned for InvertedDoublePendulum-v5. Applies by itself. Needs the mujoco extra.
algo: sac
env: InvertedDoublePendulum-v5
steps: 300_000
reward: {scale: 0.1}
gamma: 0.98
n_step: 3
target: {tau: 0.02, every: 2}
optimizer: {lr: 0.001, schedule: linear, final_fraction: 0.2, schedule_steps: 60_000}
eval: {screen_episodes: 3}
