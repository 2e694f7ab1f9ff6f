# PPO tuned for InvertedDoublePendulum-v5. Applies by itself. Needs the mujoco extra.
algo: ppo
env: InvertedDoublePendulum-v5
steps: 1_000_000
normalize_observations: true
reward: {scale: 0.01}
rollout_steps: 512
gamma: 0.98
gae_lambda: 0.9
critic_lr: 0.002
eval: {screen_episodes: 3}
