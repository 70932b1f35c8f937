# Generalised ridge: ‖y − Φθ‖² + αθᵀPθ. This P sums the squared differences of neighbouring coefficients,
# which suits a θ₀ that changes slowly.
title: A smoothness penalty against ridge
seed: 1
replicates: 10000
design: {kind: gaussian, n: 20, dim: 5}
truth: {theta: [1, 1.1, 1.3, 1.4, 1.4]}
noise: {sigma: 2}
estimators:
  ols: {kind: ols, label: OLS}
  ridge: {kind: ridge, alpha: {log: [0.1, 1000], num: 25}}
  smooth:
    kind: tikhonov
    alpha: {log: [0.1, 1000], num: 25}
    matrix:
      - [1, -1, 0, 0, 0]
      - [-1, 2, -1, 0, 0]
      - [0, -1, 2, -1, 0]
      - [0, 0, -1, 2, -1]
      - [0, 0, 0, -1, 1]
