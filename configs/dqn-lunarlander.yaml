# DQN tuned for LunarLander-v3. Applies by itself.
algo: dqn
env: LunarLander-v3
gamma: 0.995
exploration: {end: 0.02, over: 30000}
