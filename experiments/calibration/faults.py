"""Faults planted inside biasvar's simulation, for verdicts.py and likelihood.py to catch. Each is a context manager."""

from dataclasses import replace
from unittest import mock

import numpy as np
from scipy import special

from biasvar._data import streams
from biasvar._data.glm import GlmFamily
from biasvar._data.noise import Noise
from biasvar._estimators import Batch, Designs, Fits, ridge
from biasvar._estimators.likelihood.estimators import SmoothPath


def _penalty(wrong):
    right = ridge.as_alpha
    return mock.patch.object(ridge, "as_alpha", lambda *given: wrong(right(*given), sigma=given[-1]))


def _noise(factor):
    return mock.patch.object(Noise, "correlate", lambda noise, draws: draws * factor(noise.sigma))


def _penalised_intercept():
    right = ridge.Ridge.prepare

    def prepare(spec, context):
        prepared = right(spec, context)

        def fit(batch):
            design = np.insert(batch.designs.phi, 0, 1, axis=-1)
            gram = design.mT @ design
            penalties = np.multiply.outer(prepared.path["alpha"], np.eye(gram.shape[-1]))
            pull = batch.y @ design
            beta = (pull[:, None] @ np.linalg.inv(gram[:, None] + penalties)).swapaxes(1, 2)
            moved = np.vecdot(beta, beta @ gram[:, None] - 2 * pull[:, :, None])
            rss = np.vecdot(batch.y, batch.y)[..., None] + moved
            return Fits(theta=beta[..., 1:], intercept=beta[..., 0], train_loss=rss)

        return replace(prepared, fit=fit, filter=None)

    return mock.patch.object(ridge.Ridge, "prepare", prepare)


def _one_seed():
    right = streams.generator
    return mock.patch.object(streams, "generator", lambda seed, name, *block: right(seed, name))


def generalised_least_squares(X, y, rho):
    """Return GLS under AR(1) noise, by the Prais-Winsten transformation. It is a fault to claim another ρ."""
    data = np.column_stack([X, y])
    white = np.vstack([np.sqrt(1 - rho**2) * data[:1], data[1:] - rho * data[:-1]])
    return np.linalg.lstsq(white[:, :-1], white[:, -1])[0]


FAULTS = {
    "α used for λ": lambda: _penalty(lambda alpha, sigma: alpha / sigma**2),
    "penalty 2% too large": lambda: _penalty(lambda alpha, sigma: 1.02 * alpha),
    "noise variance 2% too large": lambda: _noise(lambda sigma: np.sqrt(1.02)),
    "σ² used for σ": lambda: _noise(lambda sigma: sigma),
    "intercept penalised": _penalised_intercept,
    "all blocks on one seed": _one_seed,
}


def _likelihood_fit(wrong):
    """Return a patch under which `wrong(fit, path, batch)` makes the likelihood fits, given the right function."""
    right = SmoothPath.fit
    return mock.patch.object(SmoothPath, "fit", lambda path, batch: wrong(right, path, batch))


def _with_a_column_of_ones(fit, path, batch):
    if not path.alphas.any():
        return fit(path, batch)
    designs = Designs(np.insert(batch.designs.phi, 0, 1, axis=-1))
    fits = fit(replace(path, intercept=False), Batch(designs=designs, y=batch.y))
    return replace(fits, intercept=fits.theta[..., 0], theta=fits.theta[..., 1:])


def _probit(scale):
    right = GlmFamily.conditions

    def conditions(family, *given):
        found = right(family, *given)
        return replace(found, mean=family.facts.trials * special.ndtr(found.eta / scale))

    return mock.patch.object(GlmFamily, "conditions", conditions)


LIKELIHOOD_FAULTS = {
    "penalty 2% too large": lambda: _likelihood_fit(
        lambda fit, path, batch: fit(replace(path, alphas=1.02 * path.alphas), batch)
    ),
    "intercept penalised": lambda: _likelihood_fit(_with_a_column_of_ones),
    "Firth's term left out": lambda: _likelihood_fit(
        lambda fit, path, batch: fit(replace(path, firth=False), batch)
    ),
    "probit link": lambda: _probit(1),
    # No probability is then off by 0.01.
    "probit link, scaled to match the logit": lambda: _probit(1.702),
}
