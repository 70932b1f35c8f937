# Under 0-1 loss, more variance does harm only where it moves a vote across one half.
# The log loss is infinite, since all k neighbours can agree, so the error rate ranks the path.
title: Nearest neighbours under 0-1 loss
seed: 1
replicates: 1000
family: binomial
design: {kind: uniform, n: 100, low: 0, high: 1, sampling: random}
truth: {function: "2*sin(4*pi*x)"}
estimators:
  knn: {kind: knn, neighbors: [1, 3, 5, 7, 11, 15, 21, 31, 45, 65, 99], label: kNN}
metrics: [error_rate]
