# New inputs in every replicate. OLS has a closed form here; ridge is checked design by design.
title: Ridge on a random design
seed: 1
replicates: 20000
design: {kind: gaussian, n: 30, dim: 10, sampling: random}
truth: {theta: equal, norm: 1}
noise: {sigma: 0.8}
estimators:
  ols: {kind: ols, label: OLS}
  ridge: {kind: ridge, lambda: {log: [0.1, 1000], num: 30}}
