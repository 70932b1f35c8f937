# Belkin, Hsu and Xu (2020): least squares on the first p of 100 inputs. The mean error is infinite for
# p = 39 to 41, where the fit just interpolates, and falls again beyond.
title: Double descent
seed: 1
replicates: 2500                # fewer leave the checks of 100 cells inconclusive
design: {kind: gaussian, n: 40, dim: 100, sampling: random}
features: {kind: subset}
truth: {theta: equal, norm: 1, space: inputs}
noise: {sigma: 0.2}
estimators:
  ols: {kind: ols, label: minimum-norm least squares}
sweep:
  features.count: {linear: [1, 100], num: 100}
