# Collinear inputs inflate the variance of a Poisson regression as they do that of least squares, and ridge cures it.
title: Poisson ridge under collinearity
seed: 1
replicates: 2000
family: {kind: poisson, mean: 3}
design: {kind: gaussian, n: 50, dim: 4, correlation: {kind: equal}}
truth: {theta: [0.3, 0.2, 0.1, 0]}
sweep:
  design.correlation.rho: [0.5, 0.9, 0.99]
estimators:
  mle: {kind: mle, label: maximum likelihood}
  ridge: {kind: ridge, alpha: {log: [0.1, 1000], num: 17}}
