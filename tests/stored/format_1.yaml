title: A result of format version 1
replicates: 2000
design: {kind: matrix, rows: [[1, 0], [0, 2], [1, 0], [0, 2]]}
truth: {theta: [1, -1]}
estimators:
  ols: {kind: ols}
  ridge: {kind: ridge, lambda: [0.1, 1, 10]}
  gcv: {kind: tuned_ridge, by: gcv, alpha: [0.01, 0.1, 1, 10, 100]}
sweep:
  noise.sigma: [0.5, 2]
store: {samples: 20}
