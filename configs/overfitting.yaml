# Polynomials of rising degree on a sine: bias falls, variance rises, and the training error only falls.
title: From underfit to overfit
seed: 1
replicates: 10000
design: {kind: grid, n: 15, low: 0, high: 1}
features: {kind: polynomial}
truth: {function: "sin(2*pi*x)"}            # outside the model, so only predictions are scored
noise: {sigma: 0.4}
estimators:
  ols: {kind: ols, label: OLS}
sweep:
  features.degree: {linear: [0, 11], num: 12}
