optimizer.lr: {low: 2e-4, high: 4e-3, log: true}
critic_lr: {low: 1e-3, high: 1e-2, log: true}
gamma: [0.95, 0.98, 0.99, 0.995]
network.activation: [relu, tanh]
