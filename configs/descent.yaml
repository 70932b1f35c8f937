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
    step_fraction: 0.1                      # of the safe threshold γₘₐₓ; or give step_size
    label: γ = 0.1 γₘₐₓ
  half: {<<: *descent, step_fraction: 0.5, label: γ = 0.5 γₘₐₓ}
  near: {<<: *descent, step_fraction: 0.98, label: γ = 0.98 γₘₐₓ}
  above: {<<: *descent, step_fraction: 1.02, label: γ = 1.02 γₘₐₓ}
