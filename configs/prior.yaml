# Each replicate draws θ₀ from N(0, τ²I), with τ² = norm²/p = 0.1. Ridge at λ = 10 is then the posterior mean,
# which nothing can beat. The other three must find that λ from the data.
title: When θ₀ comes from a prior, λ = 1/τ² is best
replicates: 2000
design: {kind: gaussian, n: 30, dim: 10, correlation: {kind: ar1, rho: 0.5}}
truth: {theta: random, sampling: random, norm: 1}
noise: {sigma: 1}
estimators:
  ols: {kind: ols}
  ridge: {kind: ridge, lambda: {log: [0.1, 1000], num: 25}}
  evidence: {kind: tuned_ridge, by: evidence}
  hierarchical: {kind: hierarchical}
  loo: {kind: tuned_ridge, by: loo}
