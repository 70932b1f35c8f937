"""One observer in place of all the means that are quadratic in a factored subject's scores."""

import functools
from dataclasses import dataclass

import numpy as np

from biasvar._metrics.accumulators import Accumulator, Earliest, Moments, Pieces, Scatter, Tally, merged
from biasvar._metrics.base import Average, Averaging, Totals
from biasvar._metrics.clouds import CACHED_NUMBERS
from biasvar._metrics.comparisons import Difference
from biasvar._metrics.factored import Factored, Form
from biasvar._metrics.subject import Observer, ScoredFits, Subject
from biasvar._schema import Array

ANCHOR_REPLICATES = 16


def with_shortcut(subject: Subject, observers: list[Observer]) -> list[Observer]:
    """The observers, with those that the shortcut can serve replaced by it."""
    if subject.factored is None:
        return observers
    shortcut, others = Shortcut(subject.factored), []
    for observer in observers:
        if not (isinstance(observer, Averaging) and shortcut.take_over(observer, subject)):
            others.append(observer)
    return [shortcut, *others]


def score_moments(totals: Totals) -> Scatter:
    """The mean and the scatter of a factored subject's centred scores."""
    assert totals.subject.factored
    return Shortcut(totals.subject.factored).total(totals.tally)


@dataclass(frozen=True, kw_only=True)
class _Batches(Accumulator):
    scores: Pieces
    rss: Pieces
    rivals: Pieces  # a row for each difference


class Shortcut(Observer[Scatter]):
    """Gathers the moments of the terms, from which those of every form follow."""

    name = "scores"

    def __init__(self, factored: Factored) -> None:
        self._factored = factored
        # Both by the name of the observer that they replace.
        self._forms: dict[str, Form] = {}
        self._differences: dict[str, tuple[Difference, Form]] = {}

    def take_over(self, observer: Averaging, subject: Subject) -> bool:
        """Gather this observer's average from now on, if its mean has a form."""
        mean = observer.mean
        if isinstance(mean, Difference):
            if subject.rivals[mean.rival].factored is None:  # its fits may fail, which leaves replicates out
                return False
            mean = mean.of
        if (form := subject.memo.get(mean.name, lambda: mean.form(subject))) is None:
            return False
        if isinstance(observer.mean, Difference):
            self._differences[observer.name] = observer.mean, form
        else:
            self._forms[observer.name] = form
        return True

    def observe(self, scored: ScoredFits) -> Accumulator:
        rivals = [difference.of_rival(scored)[0] for difference, _ in self._differences.values()]
        return _Batches(
            scores=Pieces([self._factored.scores(scored.batch)]),
            rss=Pieces([self._factored.least_squares_rss(scored.batch)]),
            rivals=Pieces([np.array(rivals).reshape(-1, scored.count)]),
        )

    def close(self, block: Accumulator) -> Tally:
        assert isinstance(block, _Batches)
        factored, scores, rss, rivals = (
            self._factored,
            block.scores.joined(),
            block.rss.joined(),
            block.rivals.joined(),
        )
        own, r = factored.term_count, factored.r
        width, pieces = max(512, CACHED_NUMBERS // own), list[Accumulator]()
        for start in range(0, len(rss), width):
            part = slice(start, start + width)
            terms = np.empty((own + len(rivals), len(rss[part])))
            factored.fill_terms(terms, scores[:, part], rss[part])
            if start == 0:
                weights, anchors = self._weights(
                    terms[:own, :ANCHOR_REPLICATES], rivals[:, :ANCHOR_REPLICATES]
                )
                # The terms' scatter gives every standard error, unless the losses themselves are fewer.
                by_terms = len(terms) ** 2 < 3 * weights.size + r**2
            terms[own:] = rivals[:, part] - anchors @ terms[:own]
            pieces.append(_scatter(terms) if by_terms else Moments.of(weights @ terms))
        total = functools.reduce(merged, pieces)
        if isinstance(total, Scatter):
            means, squares = weights @ total.mean, np.maximum(np.vecdot(weights @ total.products, weights), 0)
            of_scores = Scatter(count=total.count, mean=total.mean[:r], products=total.products[:r, :r])
        else:
            assert isinstance(total, Moments)
            means, squares = total.mean, total.squares
            of_scores = _scatter(scores - factored.origin[:, None])
        return {self.name: of_scores, **self._averages(len(rss), means, squares)}

    def _weights(self, terms: Array, rivals: Array) -> tuple[Array, Array]:
        """All forms' weights, stacked, and the anchors: for each difference, those of the most similar path value.

        A rival enters as one more term, its loss less the anchor's. Without the anchor, the variance of a tiny
        difference would be lost among those of the two losses.
        """
        extra = np.zeros((self._factored.size, len(rivals)))
        stacked = [np.hstack([form.weights, extra]) for form in self._forms.values()]
        anchors = np.empty((len(rivals), len(terms)))
        for row, (_, form) in enumerate(self._differences.values()):
            anchors[row] = form.weights[np.argmin(np.var(form.weights @ terms - rivals[row], axis=1))]
            stacked.append(np.hstack([form.weights - anchors[row], extra]))
            stacked[-1][:, len(terms) + row] = -1
        return np.concatenate(stacked), anchors

    def _averages(self, replicates: int, means: Array, squares: Array) -> Tally:
        """What the replaced observers would have gathered, from moments in the order of `_weights`."""
        size = self._factored.size
        count, rows = (
            np.full(size, float(replicates)),
            zip(means.reshape(-1, size), squares.reshape(-1, size), strict=True),
        )
        tally: Tally = {}
        for name, form in self._forms.items():
            mean, square = next(rows)
            moments = Moments(count=count, mean=mean, squares=square)
            tally[name] = Average(moments=moments, constant=Earliest(form.constant))
        for name, (_, form) in self._differences.items():
            mean, square = next(rows)
            # Each block has its own anchor, so only the whole difference can be merged.
            tally[name] = Average(moments=Moments(count=count, mean=mean + form.constant, squares=square))
        return tally


def _scatter(values: Array) -> Scatter:
    """The moments of rows of values, which it centres in place."""
    mean = values.mean(axis=1)
    values -= mean[:, None]
    return Scatter(count=np.array(float(values.shape[1])), mean=mean, products=values @ values.T)
