title: A result of release 2.0 whose truth varies
replicates: 400
design: {kind: matrix, rows: [[1, 0], [0, 2], [1, 0], [0, 2], [1, 0], [0, 2], [1, 0], [0, 2]]}
truth: {theta: random, norm: 1, sampling: random}
noise: {sigma: 1}
estimators:
  ridge: {kind: ridge, alpha: [1, 4]}
  net: {kind: elastic_net, alpha: [0.01, 0.1, 1], l1_ratio: [0.5, 1], tune: {by: bic}}
metrics: [optimism]
store: {samples: 20}
