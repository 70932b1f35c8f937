# Ridge on standard Gaussian inputs with ‖θ₀‖ = σ = 1. Least squares peaks at p = n; ridge at its best
# penalty, α = pσ²/‖θ₀‖² = p, does not. So the penalties are the numbers of inputs over again.
title: Ridge in the isotropic limit
seed: 1
replicates: 2000
design: {kind: gaussian, n: 40, sampling: random}
truth: {theta: equal, norm: 1}
noise: {sigma: 1}
estimators:
  ols: {kind: ols, label: minimum-norm least squares}
  ridge: {kind: ridge, alpha: &sizes [4, 12, 20, 28, 34, 40, 46, 54, 64, 80, 100, 120]}
sweep:
  design.dim: *sizes
