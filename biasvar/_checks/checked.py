"""Replicates that are held to theory one by one, each beside its own exact law."""

from typing import TypeVar

import numpy as np

from biasvar._accumulators import Accumulator
from biasvar._claims import Claim
from biasvar._engine.fitted import Fitted
from biasvar._engine.observers import Observer
from biasvar._engine.scoring import replicates_last
from biasvar._engine.subject import Subject
from biasvar._schema import Array
from biasvar.theory._law import Law, Rounding
from biasvar.theory._theory import Theory

T = TypeVar("T", bound=Accumulator)


class Checked:
    """The first `count` replicates of a batch. Arrays are (designs, responses, path), as theory's are."""

    def __init__(self, fitted: Fitted, theory: Theory, count: int) -> None:
        self.fitted, self.subject, self.count = fitted, fitted.subject, count
        if theory.facts.one_law:
            self.laws = theory.fixed
        else:
            self.laws = fitted.shared.get(
                (theory, count), lambda: theory.given(fitted.draws.conditions.first(count))
            )
        self.claim = claim_of(self.subject)
        designs = 1 if theory.facts.fixed else count
        self.shape = (designs, count // designs, self.subject.size)

    @property
    def law(self) -> Law:
        return self.laws.law(self.claim)

    @property
    def rounding(self) -> Rounding:
        return self.laws.rounding(self.claim)

    def arranged(self, values: Array) -> Array:
        """An observer's values (path, …, replicates), as (designs, responses, path, …)."""
        return np.moveaxis(values[..., : self.count], -1, 0).reshape(*self.shape, *values.shape[1:-1])

    def standardised(self, less_noise: bool = False) -> tuple[Array, Array]:
        """Return the fits as standard normals, and how far they stray where the law has no variance.

        With `less_noise`, what theory makes of each replicate's noise is taken out, which should leave zeros.
        """
        fits, draws, count = self.fitted.fits, self.fitted.draws, self.count
        return self.rounding.standardise_fits(
            noise=draws.y[:count, :count] - draws.conditions.mean[:count, None] if less_noise else None,
            estimates=None if fits.theta is None else self.arranged(self.fitted.estimates),
            predictions=None
            if fits.predictions is None
            else self.arranged(replicates_last(fits.predictions)),
        )

    @property
    def doubtful(self) -> Array:
        """Where double precision cannot say what the law is."""
        return np.broadcast_to(self.rounding.doubtful[:, None], self.shape)

    @property
    def valid(self) -> Array:
        """The fits that can be tested."""
        if self.fitted.valid is None:
            return ~self.doubtful
        return ~self.doubtful & self.arranged(self.fitted.valid)


class LawObserver(Observer[T]):
    """An observer of the replicates that are checked one by one."""

    def __init__(self, subject: Subject, theory: Theory) -> None:
        self.limit, self._theory = subject.checked, theory

    def observe(self, fitted: Fitted) -> T | None:
        return self.compare(Checked(fitted, self._theory, fitted.before(self.limit)))

    def compare(self, checked: Checked) -> T | None:
        raise NotImplementedError


def claim_of(subject: Subject) -> Claim:
    """That of a subject which is known to make one."""
    assert subject.fitter.claim
    return subject.fitter.claim
