"""Say how likely it is that the ridge coefficients of this very table are nearer to the truth than the baseline's.

The simulation gives a gain on average over the noise. But the coefficients' error lies mostly along one or two weak
directions, so it does not average out within a table: ridge can halve it on average, and still lose one time in three.
"""

import numpy as np

from biasvar._data.streams import generator
from biasvar._schema import Array

DRAWS = 2000
WORSE = 1.1  # a fit loses if its error is more than this many times the other's


def chances_of_losing(
    s: Array, scores: Array, ridge: Array, alphas: Array, residuals: tuple[float, int] | None = None
) -> tuple[float, float]:
    """Return the posterior probabilities that ridge loses, and that the baseline does.

    Along each singular direction, score = s·θ + σ·noise. The baseline is scores/s, and `ridge` is in the same basis.
    The prior is θ ~ N(0, σ²/α), with all `alphas` equally likely. σ is 1, unless `residuals` gives the baseline's
    residual sum of squares with its degrees of freedom. Then its prior is 1/σ.
    """
    rng, precision = generator(0, "posterior"), s**2 + alphas[:, None]
    lost = alphas[:, None] / precision
    misfit = lost @ scores**2
    if residuals:
        misfit, df = misfit + residuals[0], len(s) + residuals[1]
    evidence = np.log(lost).sum(axis=1) / 2 - (df * np.log(misfit) if residuals else misfit) / 2
    weights = np.exp(evidence - evidence.max())
    drawn = rng.choice(len(alphas), DRAWS, p=weights / weights.sum())
    sigma = np.sqrt(misfit[drawn] / rng.chisquare(df, DRAWS))[:, None] if residuals else 1
    noise = sigma * rng.standard_normal((DRAWS, len(s)))
    truths = (s * scores + noise * np.sqrt(precision[drawn])) / precision[drawn]
    ratio = np.sum((ridge - truths) ** 2, axis=1) / np.sum((scores / s - truths) ** 2, axis=1)
    return float(np.mean(ratio > WORSE)), float(np.mean(ratio < 1 / WORSE))
