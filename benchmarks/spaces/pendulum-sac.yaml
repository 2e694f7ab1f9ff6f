optimizer.lr: {low: 3e-4, high: 5e-3, log: true}
critic_lr: {low: 1e-3, high: 2e-2, log: true}
gamma: [0.95, 0.97, 0.98, 0.99]
n_step: [1, 2, 3, 5]
target.tau: {low: 0.01, high: 0.2, log: true}
learning_starts: [200, 500, 1000]
temperature.initial: {low: 0.01, high: 0.5, log: true}
