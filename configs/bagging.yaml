# scikit-learn's example "Single estimator versus bagging", with 2,000 replicates for its 50.
# Needs the `sklearn` extra. Trees are not affine in y, so there is no theory to check.
title: A tree against bagging
seed: 1
replicates: 2000
design: {kind: uniform, n: 50, low: -5, high: 5, sampling: random}
truth: {function: "exp(-x**2) + 1.5*exp(-(x - 2)**2)"}
noise: {sigma: 0.1}
baseline: tree
estimators:
  tree: {kind: sklearn, class: sklearn.tree.DecisionTreeRegressor}
  bagging: {kind: sklearn, class: sklearn.ensemble.BaggingRegressor}    # of 10 such trees
