# The bound needs only uncorrelated noise of equal variance, whatever its distribution.
# Levels that are mappings get names.
title: Other kinds of noise
seed: 1
replicates: 10000
design: {kind: uniform, n: 30, low: -1, high: 1}
features: {kind: polynomial, degree: 4}
truth: {theta: [0.5, 1, -1, 0, 0.5]}
estimators:
  ols: {kind: ols, label: OLS}
  ridge: {kind: ridge, lambda: {log: [0.01, 100], num: 20}}
sweep:
  noise:
    Gaussian: {sigma: 0.5}
    Laplace: {sigma: 0.5, kind: laplace}
    Student 5: {sigma: 0.5, kind: student, df: 5}
    Student 3: {sigma: 0.5, kind: student, df: 3}     # second moments have no standard error
    AR(1): {sigma: 0.5, rho: 0.6}
    unequal: {sigma: 0.5, scale: "1 + 0.8*x"}
