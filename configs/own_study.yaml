# A whole study of your own: a new shrinkage estimator against ridge's rules, on its own design, with its own metric.
# The three functions are in own_study.py, which `biasvar init own_study -o FILE` writes beside this file:
#
#     biasvar run own_study.yaml --allow-import own_study
title: A garrote on principal directions against ridge's rules
seed: 1
replicates: 2000
design: {kind: function, function: own_study.one_factor, n: 40, params: {dim: 6, loading: 0.9}, sampling: random}
truth: {theta: equal}
noise: {sigma: 1}
scenarios:
  aligned: {truth.theta: equal, truth.norm: 1}     # along the factor, where shrinking the other directions is free
  contrast: {truth.theta: [1, -1, 0.5, -0.5, 0.25, -0.25]}
estimators:
  ols: {kind: ols}
  hkb: {kind: tuned_ridge, by: hkb, label: Hoerl-Kennard-Baldwin}
  gcv: {kind: tuned_ridge, by: gcv, label: ridge by GCV}
  garrote: {kind: function, function: own_study.garrote, params: {threshold: 1}}
  tuned:
    kind: function
    function: own_study.garrote
    vary: {threshold: [0, 0.5, 1, 2, 4, 8, 16, 64]}
    tune: {by: validation, size: 40}             # 40 further rows, which the other rules do not get
    label: garrote by validation
metrics: [relative_risk, mse_ratio, own_study.wrong_signs]
