# The sine example of Bishop's "Pattern Recognition and Machine Learning": 25 points and 24 Gaussian bases.
# The book gives no width for the bases, so this one is a choice, and only the picture can be compared.
title: Bishop's sine example
seed: 1
replicates: 5000
design: {kind: uniform, n: 25, low: 0, high: 1, sampling: random}
features: {kind: rbf, count: 24, width: 0.1}
truth: {function: "sin(2*pi*x)"}
noise: {sigma: 0.3}
estimators:
  ridge: {kind: ridge, alpha: {log: [0.01, 100], num: 25}}
