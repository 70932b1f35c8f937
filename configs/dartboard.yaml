# The four classic cases: low and high variance from the noise, low and high bias from the penalty.
title: Bias and variance on a dartboard
seed: 1
replicates: 10000
design: {kind: gaussian, n: 20, dim: 2, scale: unit_variance}
truth: {theta: [2, 1.5]}
estimators:
  ridge: {kind: ridge, alpha: [0, 15]}
sweep:
  noise.sigma: [0.4, 1.8]
