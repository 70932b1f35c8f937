"""The observer of the factored path, which stands in for all observers that would otherwise need the fits.

`with_shortcut` swaps it in, and it leaves the same totals in the tally as the means' own observers would have.
`factored.py` has the algebra.
"""

import functools
from dataclasses import dataclass

import numpy as np

from biasvar._metrics.accumulators import Accumulator, Earliest, Moments, Pieces, Scatter, Tally, merged
from biasvar._metrics.base import Average, Averaging, Totals
from biasvar._metrics.comparisons import Difference
from biasvar._metrics.factored import CACHED_NUMBERS, Factored, Form
from biasvar._metrics.subject import Observer, ScoredFits, Subject
from biasvar._schema import Array

ANCHOR_REPLICATES = 16  # how many decide which path value is most like a rival
SCORES = "scores"


def with_shortcut(subject: Subject, observers: list[Observer]) -> list[Observer]:
    """Return the observers, with those that the factored path can serve replaced by one."""
    if subject.factored is None:
        return observers
    shortcut, others = _Shortcut(subject.factored), []
    for observer in observers:
        if not (isinstance(observer, Averaging) and shortcut.take_over(observer, subject)):
            others.append(observer)
    return [shortcut, *others]


def score_moments(totals: Totals) -> Scatter:
    """Return the mean and the scatter of a factored subject's centred scores z."""
    scores = totals.tally[SCORES]
    assert isinstance(scores, Scatter)
    return scores


@dataclass(frozen=True, kw_only=True)
class _Batches(Accumulator):
    """What is held of a block's batches until it closes."""

    scores: Pieces
    rss: Pieces
    rivals: Pieces  # a row for each difference, with the rival's values


class _Shortcut(Observer[Scatter]):
    """Gathers the moments of the terms, from which those of every form follow."""

    name = SCORES

    def __init__(self, factored: Factored) -> None:
        self._factored = factored
        # Both are keyed by the name of the observer that they replace.
        self._forms: dict[str, Form] = {}
        self._differences: dict[str, tuple[Difference, Form]] = {}

    def take_over(self, observer: Averaging, subject: Subject) -> bool:
        """Gather this observer's average from now on if its mean has a form, and return whether it has."""
        mean = observer.mean
        if isinstance(mean, Difference):
            form = self._factored.form(mean.of.name)
            # The fits of a rival that is not factored may fail, which would leave replicates out.
            if form is None or subject.rivals[mean.rival].factored is None:
                return False
            self._differences[observer.name] = mean, form
        elif form := self._factored.form(mean.name):
            self._forms[observer.name] = form
        return form is not None

    def observe(self, scored: ScoredFits) -> Accumulator:
        scores, rss = self._factored.scores_and_rss(scored.batch)
        rivals = [difference.of_rival(scored)[0] for difference, _ in self._differences.values()]
        return _Batches(
            scores=Pieces([scores]),
            rss=Pieces([rss]),
            rivals=Pieces([np.array(rivals).reshape(-1, scored.count)]),
        )

    def close(self, block: Accumulator) -> Tally:
        assert isinstance(block, _Batches)
        scores, rss, rivals = block.scores.joined(), block.rss.joined(), block.rivals.joined()
        factored, own, r = self._factored, self._factored.term_count, self._factored.r
        width, pieces = max(512, CACHED_NUMBERS // own), list[Accumulator]()
        for start in range(0, len(rss), width):
            part = slice(start, start + width)
            terms = factored.terms(scores[:, part], rss[part], spare_rows=len(rivals))
            if start == 0:
                first = slice(ANCHOR_REPLICATES)
                weights, anchors = self._weights(terms[:own, first], rivals[:, first])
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
        """Return the weights of all forms, stacked, and those of each difference's anchor.

        The anchor is the path value whose loss is most like the rival's. The rival enters as one more term: its loss
        less the anchor's. Without that, the variance of a tiny difference would be lost among those of the two losses.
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
        """Return what the replaced observers would have gathered, from moments in the order of `_weights`."""
        size = self._factored.size
        count = np.full(size, float(replicates))
        rows = zip(means.reshape(-1, size), squares.reshape(-1, size), strict=True)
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
    """Return the joint moments of the rows, which are centred in place."""
    mean = values.mean(axis=1)
    values -= mean[:, None]
    return Scatter(count=np.array(float(values.shape[1])), mean=mean, products=values @ values.T)
