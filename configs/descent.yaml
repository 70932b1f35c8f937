# Gradient descent converges to ridge exactly when its step is below 2/(λ + s²max/σ²).
# The last estimator is past that threshold on purpose, so the run warns.
title: Gradient descent and the safe step
seed: 1
replicates: 5000
design: {kind: gaussian, n: 30, dim: 5, correlation: {kind: ar1, rho: 0.7}}
truth: {theta: [1, -2, 0.5, 0, 1]}
noise: {sigma: 0.5}
estimators:
  ridge: {kind: ridge, lambda: 2}
  small: &descent
    kind: gradient_descent
    lambda: 2
    start: [3, 3, 3, 3, 3]
    steps: {log: [1, 300], num: 25}
    step_fraction: 0.1                      # of the safe threshold; or give step_size
    label: 0.1 of the safe step
  half: {<<: *descent, step_fraction: 0.5, label: 0.5 of the safe step}
  near: {<<: *descent, step_fraction: 0.98, label: 0.98 of the safe step}
  above: {<<: *descent, step_fraction: 1.02, label: 1.02 of the safe step}
