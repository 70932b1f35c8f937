# Degree 11 on 15 points overfits. Validation data cure it, and so does a penalty chosen from the data.
title: Cures for overfitting
seed: 1
replicates: 10000
design: {kind: grid, n: 15, low: -1, high: 1}
features: {kind: polynomial, degree: 11}
truth: {function: "sin(pi*x)"}
noise: {sigma: 0.3}
estimators:
  ols: {kind: ols, label: OLS}
  ridge: {kind: ridge, alpha: {log: [1e-7, 100], num: 37}, intercept: true}
  degree: {kind: tuned_degree, degree: {linear: [0, 11], num: 12}, by: kfold, label: degree by 5 folds}
  loo: {kind: tuned_ridge, by: loo, intercept: true, label: ridge by leave-one-out}
  bayes: {kind: hierarchical, intercept: true, label: hierarchical}
