# Three ways to damp the unstable directions of a design: ridge, principal components and gradient descent.
# The `filters` figure shows their filter factors, and `coefficients` shows that only the norm must shrink.
title: Filter factors and degrees of freedom
seed: 1
replicates: 20000
design: {kind: gaussian, n: 40, dim: 8, correlation: {kind: ar1, rho: 0.95}}
truth: {theta: [2, 1.5, 1, 0, 0, -0.5, 0, 0.5]}
noise: {sigma: 2}
estimators:
  ols: {kind: ols, label: OLS}
  ridge: {kind: ridge, df: {linear: [0.5, 8], num: 16}}       # the penalty as degrees of freedom, Σ s²/(s² + α)
  pcr: {kind: pcr, components: [1, 2, 3, 4, 5, 6, 7, 8], label: principal components}
  descent: {kind: gradient_descent, steps: {log: [1, 3000], num: 16}, label: gradient descent}
