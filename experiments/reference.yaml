# The study that benchmarks/speed.py times and calibration/verdicts.py repeats. It stays as it is, so that releases can be compared.
title: Ridge against OLS
seed: 1
replicates: 100000
design:
  kind: gaussian
  n: 30
  dim: 5
  correlation: {kind: ar1, rho: 0.9}
truth: {theta: [1, -2, 0.5, 0, 1]}
noise: {sigma: 0.5}
estimators:
  ols: {kind: ols}
  ridge:
    kind: ridge
    lambda: {log: [1e-3, 1e3], num: 50}
