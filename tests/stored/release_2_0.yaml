title: A result with the features of release 2.0
replicates: 400
family: {kind: binomial}
design: {kind: matrix, rows: [[1, 0], [0, 2], [1, 0], [0, 2], [1, 0], [0, 2], [1, 0], [0, 2]]}
truth: {theta: [0, 0]}
scenarios:
  binary: {family.trials: 1}
  grouped: {family.trials: 2}
estimators:
  mle: {kind: mle, interval: wald}
  firth: {kind: firth}
  ridge: {kind: ridge, alpha: [0.1, 1, 10], standardize: true, tune: {by: kfold, folds: 4}}
metrics: [error_rate, rmse, cv_error]
store: {samples: 20}
