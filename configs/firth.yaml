# Five trials are so few that theory lists every outcome, and each simulated number stands beside its exact value.
# The maximum of the likelihood does not exist in 21.7% of the data sets. Firth's estimate and ridge's always do.
title: Firth's estimator on five points
seed: 1
replicates: 20000
family: binomial
design: {kind: matrix, rows: [[-2], [-1], [0], [1], [2]]}
truth: {theta: [0.5]}
estimators:
  mle: {kind: mle, label: maximum likelihood}
  firth: {kind: firth, label: Firth}
  ridge: {kind: ridge, alpha: 1}
