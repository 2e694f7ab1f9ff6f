optimizer.lr: {low: 1e-3, high: 4e-3, log: true}
gamma: [0.995, 0.997, 0.998]
n_step: [5, 10, 15]
target.tau: {low: 0.03, high: 0.2, log: true}
exploration.over: [10_000, 20_000, 30_000]
dueling: [false, true]
