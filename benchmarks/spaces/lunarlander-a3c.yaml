optimizer.lr: {low: 3e-4, high: 1.5e-3, log: true}
critic_lr: {low: 7e-4, high: 4e-3, log: true}
gamma: [0.995, 0.997, 0.998]
gae_lambda: [0.8, 0.9, 0.95]
rollout_steps: [16, 32, 64]
output_penalty: {low: 2e-4, high: 3e-3, log: true}
