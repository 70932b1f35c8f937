title: A result with the features of release 1.1
replicates: 400
design: {kind: matrix, rows: [[1, 0], [0, 2], [1, 0], [0, 2], [1, 0], [0, 2], [1, 0], [0, 2]]}
truth: {theta: [1, 0]}
scenarios:
  normal: {noise.kind: gaussian}
  outliers: {noise.kind: contaminated, noise.share: 0.1, noise.factor: 3}
sweep:
  noise.sigma: [0.5, 2]
estimators:
  ols: {kind: ols, interval: classical}
  liu: {kind: liu, d: [0, 0.5], label: {tex: '\hat\theta_d'}}
  lasso: {kind: lasso, alpha: [0.01, 0.1, 1], tune: {by: validation, size: 8}}
  near: {kind: knn, neighbors: [4, 8]}
metrics: [relative_risk, nonzero, mse_ratio]
labels: {noise.sigma: {tex: '\sigma'}, relative_risk: Relative risk}
store: {samples: 20}
