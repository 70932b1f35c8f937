# Belkin, Hsu and Xu (2020): least squares on the first p of 100 inputs. The first few inputs matter most, so
# the error falls at first. Its mean is infinite for p = 39 to 41, where the fit just interpolates, and then falls again.
title: Double descent
seed: 1
replicates: 2500
design: {kind: gaussian, n: 40, dim: 100, sampling: random}
features: {kind: subset}
truth:
  theta: [4, 4, 4, 3, 3, 3, 2, 2,
          1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
          1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
          1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
          1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
  norm: 1
  space: inputs
noise: {sigma: 0.2}
estimators:
  ols: {kind: ols, label: minimum-norm least squares}
sweep:
  features.count: {linear: [1, 100], num: 100}
