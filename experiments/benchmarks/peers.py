"""What the benchmark holds biasvar against. Each does `count` replicates of the study in `settings`."""

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV

import biasvar

ALPHAS = np.geomspace(1e-3, 1e3, 50)


def _problem(settings):
    data = biasvar.draw({key: value for key, value in settings.items() if key != "sweep"})
    return data["phi"].values, data["theta0"].values, float(data["sigma"])


def _responses(settings, count):
    """Φ, θ₀ and one column of y for each replicate, in batches that stay in the cache."""
    (phi, theta, sigma), source = _problem(settings), np.random.default_rng(0)
    for start in range(0, count, step := max(2**18 // len(phi), 500)):
        yield (
            phi,
            theta,
            (phi @ theta)[:, None] + sigma * source.standard_normal((len(phi), min(step, count - start))),
        )


def _losses(errors):
    """Both losses, as biasvar works them out for every fit."""
    return np.vecdot(errors, errors).sum(), np.vecdot(errors @ np.eye(errors.shape[-1]), errors).sum()


def _data_sets(settings, count):
    """Φ, θ₀ and y, one replicate at a time."""
    (phi, theta, sigma), source = _problem(settings), np.random.default_rng(0)
    for _ in range(count):
        if settings["design"]["sampling"] == "random":
            phi = source.standard_normal(phi.shape)
        yield phi, theta, phi @ theta + sigma * source.standard_normal(len(phi))


def sklearn_loop(settings, count):
    """One call of `Ridge` for each replicate, with all the penalties."""
    for phi, theta, y in _data_sets(settings, count):
        targets = np.repeat(y[:, None], len(ALPHAS), axis=1)
        _losses(Ridge(ALPHAS, fit_intercept=False, solver="svd").fit(phi, targets).coef_ - theta)


def multi_output_ridge(settings, count):
    for phi, theta, y in _responses(settings, count):
        for alpha in ALPHAS:
            _losses(Ridge(alpha, fit_intercept=False).fit(phi, y).coef_ - theta)


def ridge_cv(settings, count):
    for phi, theta, y in _responses(settings, count):
        _losses(RidgeCV(ALPHAS, fit_intercept=False, alpha_per_target=True).fit(phi, y).coef_ - theta)


def mlxtend_decomposition(settings, count):
    """Bootstrap bias² and variance of the predictions of OLS, from one data set and 10,000 test pairs."""
    from mlxtend.evaluate import bias_variance_decomp

    data, source = biasvar.draw(settings), np.random.default_rng(0)
    x = source.standard_normal((10_000, data.sizes["coef"]))
    y = x @ data["theta0"].values + float(data["sigma"]) * source.standard_normal(len(x))
    model, training = Ridge(0, fit_intercept=False), (data["phi"].values, data["y"].values)
    return bias_variance_decomp(model, *training, x, y, loss="mse", num_rounds=count, random_seed=0)[1:]
