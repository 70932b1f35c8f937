# Stopping gradient descent early acts like a ridge penalty. Gradient flow is its limit for small steps.
title: Early stopping against ridge
seed: 1
replicates: 10000
design: {kind: gaussian, n: 40, dim: 20, correlation: {kind: spectrum, decay: 1}}
truth: {theta: random, norm: 2}
noise: {sigma: 0.8}
estimators:
  ols: {kind: ols, label: OLS}
  ridge: {kind: ridge, alpha: {log: [0.01, 100], num: 25}}
  descent: {kind: gradient_descent, steps: {log: [1, 3000], num: 25}, label: gradient descent}
  flow: {kind: gradient_flow, time: {log: [0.01, 100], num: 25}, label: gradient flow}
