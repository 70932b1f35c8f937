# Ways to choose α from the data, against the best fixed α, which no real analysis can know.
title: Choosing the penalty
seed: 1
replicates: 10000
design: {kind: gaussian, n: 40, dim: 10, correlation: {kind: ar1, rho: 0.9}}
truth: {theta: random, norm: 1.5}
noise: {sigma: 1.5}
estimators:
  ols: {kind: ols, label: OLS}
  ridge: {kind: ridge, label: fixed penalty}
  loo: {kind: tuned_ridge, by: loo, label: leave-one-out}
  gcv: {kind: tuned_ridge, by: gcv, label: GCV}
  kfold: {kind: tuned_ridge, by: kfold, folds: 5, label: 5 folds}
  holdout: {kind: tuned_ridge, by: holdout, fraction: 0.25, label: hold-out}
  evidence: {kind: tuned_ridge, by: evidence}
  hkb: {kind: tuned_ridge, by: hkb, label: Hoerl-Kennard-Baldwin}
  hierarchical: {kind: hierarchical}
