# Ali, Kolter and Tibshirani (2019): gradient flow at time 1/α has at most 1.69 times the coefficient error
# of ridge at α. It comes closest to that where θ₀ = 0 and the singular values are all alike.
title: Gradient flow against ridge
seed: 1
replicates: 4000
truth: {theta: random}
noise: {sigma: 0.8}
estimators:
  ridge: {kind: ridge, alpha: {log: [1e4, 1e-2], num: 37}}
  flow: {kind: gradient_flow, time: {log: [1e-4, 1e2], num: 37}}
sweep:
  design:
    tall: {kind: gaussian, n: 200, dim: 5}
    correlated: {kind: gaussian, n: 40, dim: 20, correlation: {kind: ar1, rho: 0.8}}
    wide: {kind: gaussian, n: 20, dim: 40}
  truth.norm: [0, 0.5, 2]
store: {samples: 200}           # enough paired losses for the standard error of a ratio
