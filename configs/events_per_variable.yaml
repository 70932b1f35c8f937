# Shrinkage mends a logistic model's calibration on average. But with few events, where it is needed most, the
# calibration slope of a tuned fit varies more from one data set to the next. See the figure `calibration`,
# and `biasvar plot DIR --figure losses --metric calibration_slope`.
title: Shrinkage against events per variable
seed: 1
replicates: 500
family: {kind: binomial, mean: 0.2}
design: {kind: gaussian, dim: 5, sampling: random}
truth: {theta: equal, norm: 1.2}
sweep:
  design.n: [75, 125, 250, 500]    # 3, 5, 10 and 20 expected events for each of the 5 inputs
estimators:
  mle: {kind: mle, label: maximum likelihood}
  firth: {kind: firth, correct_intercept: true, label: Firth}
  ridge: {kind: ridge, alpha: {log: [0.01, 300], num: 16}, tune: {by: kfold, folds: 5}, label: tuned ridge}
metrics: [calibration_slope, auc]
