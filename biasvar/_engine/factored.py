"""Moments of a spectral path on a fixed design, without ever forming its coefficients.

Each fit is β = basis·(gains∘scores), so the scores' moments serve every path value, and each loss is a linear
combination of a few terms: the centred scores z, their squares, and some sums of their products.
"""

import functools
from typing import Any

import numpy as np

from biasvar._engine.clouds import Cloud
from biasvar._engine.cross_terms import CrossTerms
from biasvar._engine.outcomes import LOSSES, Scorer
from biasvar._estimators import Batch, Designs
from biasvar._moments import Earliest, Moments, Scatter, Tally
from biasvar._schema import Array

CACHED_NUMBERS = 2**16


class Factored:
    """The constant parts, worked out once per cell."""

    def __init__(self, scorer: Scorer, designs: Designs, mean: Array) -> None:
        self.scorer, fitter, n = scorer, scorer.fitter, len(mean)
        assert fitter.filter
        spectrum = designs.spectrum(fitter.intercept)
        kept, lost = (part[0] for part in fitter.filter(spectrum.s))
        w = spectrum.w[0]
        self.basis, self.gains = np.vstack([-spectrum.centre[0] @ w, w]), kept * spectrum.inverse
        if fitter.intercept:
            self.basis = np.column_stack([self.basis, np.eye(len(self.basis), 1)])
            self.gains, lost = (
                np.pad(self.gains, ((0, 0), (0, 1)), constant_values=1),
                np.pad(lost, ((0, 0), (0, 1))),
            )
        # Centring on the noiseless response's scores keeps the noise's digits, however large the signal.
        self.origin = self.raw_scores(Batch(designs, mean[None, None]))[:, 0]
        self.centre = (self.gains * self.origin) @ self.basis.T
        self.spaces = {"pred_": (scorer.root @ self.basis, self.centre @ scorer.root.T - scorer.target)}
        if scorer.theta is not None:
            self.spaces[""] = (self.basis[1:], self.centre[:, 1:] - scorer.theta)
        seen = self.spaces["pred_"][0]
        self.inner = seen.T @ seen
        self.size, self.r = self.gains.shape
        self.cross = CrossTerms(self.gains, self.inner)
        self.term_count = 2 * self.r + 1 + self.cross.count
        self.forms = self._forms(lost, n)

    def raw_scores(self, batch: Batch) -> Array:
        """As (scores, replicates)."""
        data = batch.project(self.scorer.fitter.intercept)
        return np.vstack([data.scores[0].T, data.level]) if self.scorer.fitter.intercept else data.scores[0].T

    def _forms(self, lost: Array, n: int) -> dict[str, tuple[Array, Array]]:
        """Each loss as (constant, weights on the terms [z, z², RSS of least squares, products])."""
        gains, r = self.gains, self.r

        def form(constant: Array | float = 0.0, **parts: Array | float) -> tuple[Array, Array]:
            weights = np.zeros((self.size, self.term_count))
            places = {
                "z": slice(r),
                "z2": slice(r, 2 * r),
                "rss": slice(2 * r, 2 * r + 1),
                "zz": slice(2 * r + 1, None),
            }
            for name, part in parts.items():
                weights[:, places[name]] = part
            return np.broadcast_to(constant, self.size), weights

        def distance(seen: Array, error: Array, **quadratic: Array) -> tuple[Array, Array]:
            return form(np.vecdot(error, error), z=2 * gains * (error @ seen), **quadratic)

        predicted = {"z2": gains**2 * np.diag(self.inner), "zz": 2 * self.cross.mixing}
        squares = gains**2 * (self.basis[1:] ** 2).sum(axis=0)
        forms = {
            "pred_error": distance(*self.spaces["pred_"], **predicted),
            "pred_spread": form(**predicted),
            "norm2": distance(self.basis[1:], self.centre[:, 1:], z2=squares),
            "train_error": form(
                lost**2 @ self.origin**2 / n, z=2 * lost**2 * self.origin / n, z2=lost**2 / n, rss=1 / n
            ),
        }
        if "" in self.spaces:
            forms |= {"mse": distance(*self.spaces[""], z2=squares), "spread": form(z2=squares)}
        return forms

    def fill_terms(self, terms: Array, scores: Array, rss: Array) -> None:
        r = self.r
        np.subtract(scores, self.origin[:, None], out=terms[:r])
        np.square(terms[:r], out=terms[r : 2 * r])
        terms[2 * r] = rss
        self.cross.fill(terms[2 * r + 1 : self.term_count], terms[:r])

    def losses(self, batch: Batch) -> dict[str, Array]:
        """Each replicate's losses, for an estimator that others are compared with. It has one path value."""
        terms = np.empty((self.term_count, batch.y.shape[1]))
        self.fill_terms(terms, self.raw_scores(batch), np.zeros(1))
        forms = {loss: self.forms[loss] for loss in LOSSES if loss in self.forms}
        return {loss: constant[:, None] + weights @ terms for loss, (constant, weights) in forms.items()}

    def clouds(self, scores: Scatter) -> dict[str, Cloud]:
        count, covariance, clouds = np.full(self.size, scores.count), scores.covariance, {}
        for prefix, (seen, error) in self.spaces.items():
            inner = seen.T @ seen
            error = error + (self.gains * scores.mean) @ seen.T
            pull = self.gains * (error @ seen)
            if prefix:
                turned = ((inner * np.outer(gains, gains)) @ covariance for gains in self.gains)
                square = np.array([np.sum(matrix * matrix.T) for matrix in turned])
            else:  # the coefficients' basis is orthonormal
                weights = self.gains**2 * np.diag(inner)
                square = np.vecdot(weights @ covariance**2, weights)
            trace = np.vecdot(self.gains @ (inner * covariance), self.gains)
            along = np.vecdot(pull @ covariance, pull) - square / count
            clouds[prefix] = Cloud(count, np.vecdot(error, error), trace, square, along)
        return clouds

    def mean_estimate(self, scores: Scatter) -> Array:
        return self.centre + (self.gains * scores.mean) @ self.basis.T


class FactoredRecorder:
    """Gathers one block."""

    def __init__(self, factored: Factored) -> None:
        self._factored = factored
        self._scores: list[Array] = []
        self._rss: list[Array] = []
        self._rivals: dict[tuple[str, str], list[Array]] = {}

    def add(self, batch: Batch, rivals: dict[str, dict[str, Array]]) -> None:
        factored = self._factored
        self._scores.append(factored.raw_scores(batch))
        self._rss.append(batch.project(factored.scorer.fitter.intercept).rss[0])
        for suffix, losses in rivals.items():
            for loss, values in losses.items():
                self._rivals.setdefault((loss, suffix), []).append(values[0])

    def finish(self) -> Tally:
        factored = self._factored
        scores = np.concatenate(self._scores, axis=1)
        rss = np.concatenate(self._rss)
        rivals = np.array([np.concatenate(parts) for parts in self._rivals.values()]).reshape(-1, len(rss))
        own, width = factored.term_count, max(512, CACHED_NUMBERS // factored.term_count)
        pieces: list[Any] = []
        for start in range(0, len(rss), width):
            part = slice(start, start + width)
            terms = np.empty((own + len(rivals), len(rss[part])))
            factored.fill_terms(terms, scores[:, part], rss[part])
            if start == 0:
                forms, anchors = self._with_differences(terms[:own, :16], rivals[:, :16])
                weights = np.concatenate([form[1] for form in forms.values()])
                # The terms' scatter gives every standard error, unless the losses themselves are fewer.
                by_terms = len(terms) ** 2 < 3 * weights.size + factored.r**2
            terms[own:] = rivals[:, part] - anchors @ terms[:own]
            pieces.append(_scatter(terms) if by_terms else Moments.of(weights @ terms))
        total = functools.reduce(lambda earlier, later: earlier.merge(later), pieces)
        if by_terms:
            means, squares = weights @ total.mean, np.maximum(np.vecdot(weights @ total.products, weights), 0)
            r = factored.r
            tally: Tally = {"scores": Scatter(total.count, total.mean[:r], total.products[:r, :r])}
        else:
            means, squares = total.mean, total.squares
            tally = {"scores": _scatter(scores - factored.origin[:, None])}
        count = np.full(factored.size, float(len(rss)))
        for (name, (constant, _)), mean, square in zip(
            forms.items(), means.reshape(len(forms), -1), squares.reshape(len(forms), -1), strict=True
        ):
            if name in factored.forms:  # kept apart, since the constant may be 1e16 standard errors
                tally[f"constant/{name}"] = Earliest(constant)
            tally[f"mean/{name}"] = Moments(
                count, mean if name in factored.forms else mean + constant, square
            )
        return tally

    def _with_differences(self, terms: Array, rivals: Array) -> tuple[dict[str, tuple[Array, Array]], Array]:
        """The forms, with one more term for each rival: its loss less that of the most similar path value.

        Without that anchor, the variance of a tiny difference would be lost among those of the two losses.
        """
        own, extra = self._factored.forms, np.zeros((self._factored.size, len(rivals)))
        forms = {name: (constant, np.hstack([weights, extra])) for name, (constant, weights) in own.items()}
        anchors = np.empty((len(rivals), len(terms)))
        for row, (loss, suffix) in enumerate(self._rivals):
            constant, weights = own[loss]
            anchors[row] = weights[np.argmin(np.var(weights @ terms - rivals[row], axis=1))]
            difference = np.hstack([weights - anchors[row], extra])
            difference[:, len(terms) + row] = -1
            forms[loss + suffix] = constant, difference
        return forms, anchors


def _scatter(values: Array) -> Scatter:
    """Centres its argument in place."""
    mean = values.mean(axis=1)
    values -= mean[:, None]
    return Scatter(np.array(float(values.shape[1])), mean, values @ values.T)
