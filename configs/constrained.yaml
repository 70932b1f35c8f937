# Least squares inside the disc θᵀθ ≤ t is ridge, at a penalty that depends on the data.
# So it is not affine in y, and gets `no theory`.
title: A constraint in place of a penalty
seed: 3
replicates: 20000
design: {kind: gaussian, n: 20, dim: 2, correlation: {kind: equal, rho: 0.7}}
truth: {theta: [2, 0.5]}
noise: {sigma: 1.5}
estimators:
  ols: {kind: ols, label: OLS}
  ridge: {kind: ridge, lambda: {log: [0.01, 1000], num: 40}}
  constrained: {kind: constrained, t: [0.5, 1, 2, 3, 4, 5, 6, 8]}
