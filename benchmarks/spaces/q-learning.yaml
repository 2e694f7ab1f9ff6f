optimizer.lr: {low: 7e-4, high: 6e-3, log: true}
gamma: [0.98, 0.99, 0.995, 0.999]
target.tau: {low: 0.03, high: 1.0, log: true}
exploration.over: [2000, 5000, 10_000]
