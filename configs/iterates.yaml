# Gradient descent on two correlated inputs. A small step creeps along the valley, and a large one zigzags across it.
title: The steps of gradient descent
seed: 1
replicates: 5000
design: {kind: gaussian, n: 30, dim: 2, correlation: {kind: equal, rho: 0.8}}
truth: {theta: [2, -0.5]}
noise: {sigma: 1}
estimators:
  small: &descent
    kind: gradient_descent
    start: [-1.5, 0]
    steps: {linear: [0, 20], num: 21}
    step_fraction: 0.15                     # of the safe threshold γₘₐₓ
    label: γ = 0.15 γₘₐₓ
  large: {<<: *descent, step_fraction: 0.92, label: γ = 0.92 γₘₐₓ}
