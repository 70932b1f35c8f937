# What does cross-validation estimate? One ridge path, whose error is estimated in three ways.
# The training error flatters the fit. Cp corrects it to the error at the training inputs, which new inputs exceed.
# Leave-one-out estimates the error of a fit to 39 rows, and 5 folds that of a fit to 32.
title: What cross-validation estimates
seed: 1
replicates: 2000
design: {kind: gaussian, n: 40, dim: 15, sampling: random}
truth: {theta: equal, norm: 1.2}
noise: {sigma: 1}
estimators:
  cp: {kind: ridge, alpha: {log: [0.2, 200], num: 16}, tune: {by: cp, rule: none}, label: Cp}
  five: {kind: ridge, alpha: {log: [0.2, 200], num: 16}, tune: {by: kfold, folds: 5, rule: none}, label: 5 folds}
  loo: {kind: ridge, alpha: {log: [0.2, 200], num: 16}, tune: {by: kfold, folds: 40, rule: none}, label: leave-one-out}
metrics: [optimism, cv_error, cv_error_gap]
