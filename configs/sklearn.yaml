# scikit-learn models beside the built-in ones. Needs the `sklearn` extra.
title: scikit-learn models
seed: 1
replicates: 1000
design: {kind: gaussian, n: 40, dim: 6, correlation: {kind: ar1, rho: 0.8}}
truth: {theta: [2, 0, 0, -1, 0, 0]}
noise: {sigma: 1.5}
estimators:
  ols: {kind: ols, label: OLS}
  ridge:
    kind: sklearn
    class: sklearn.linear_model.Ridge
    params: {alpha: 3, fit_intercept: false}
    claim: {kind: ridge, alpha: 3}          # holds it to ridge's theory; claim alpha: 2.7 and it fails
  lasso:
    kind: sklearn
    class: sklearn.linear_model.Lasso
    params: {fit_intercept: false}
    vary: {alpha: {log: [0.01, 1], num: 5}}  # its path
  neighbours:
    kind: sklearn
    class: sklearn.pipeline.Pipeline
    params:
      steps:
        - [scale, {class: sklearn.preprocessing.StandardScaler}]
        - [knn, {class: sklearn.neighbors.KNeighborsRegressor, params: {n_neighbors: 3}}]
