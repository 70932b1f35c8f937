"""What a check is, what it is given, and the evidence that it gives back."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import special

from biasvar._claims import Claim, Known
from biasvar._claims.estimators import WrittenClaim, probed_in
from biasvar._metrics.accumulators import Accumulator, Total
from biasvar._metrics.base import Estimate, Totals
from biasvar._metrics.losses import fits_used
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Observer, ScoredFits, Subject
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar.theory._law import Law, Rounding
from biasvar.theory._theory import Theory

# How large a discrepancy each kind of test sees with 95% power.


POWER = 0.95


@dataclass(frozen=True, kw_only=True)
class Yardstick:
    phrase: str  # with a place for the size
    smallest: Callable[[Array, Array, Array], Array]  # from the replicates, the directions and the level
    per_slack: int = 2  # what one standard deviation of rounding adds to that


def _mean_shift(count: Array, dof: Array, level: Array) -> Array:
    """The length of a shift, in standard deviations, that the χ² test sees in any direction."""
    return np.sqrt(special.chndtrinc(special.chdtri(dof, level), dof, 1 - POWER) / count)


def _variance_share(count: Array, dof: Array, level: Array) -> Array:
    """The share by which the whole variance may be too large, or too small, before the trace test sees it."""
    total, side = dof * np.maximum(count - 1, 1), level / 2
    larger = special.chdtri(total, side) / special.chdtri(total, POWER) - 1
    smaller = 1 - 2 * special.gammaincinv(total / 2, side) / special.chdtri(total, 1 - POWER)
    return np.maximum(larger, smaller)


def _loss_shift(count: Array, dof: Array, level: Array) -> Array:
    """The shift of a mean loss, in its standard deviations, from bounds that hold for every quadratic form."""
    surprise = np.log(2 / level)
    normal_part = (np.sqrt(2 * surprise) + np.sqrt(-2 * np.log(1 - POWER))) / np.sqrt(count)
    return normal_part + np.sqrt(2) * surprise / count


def _rate_shift(count: Array, dof: Array, level: Array) -> Array:
    """The fall in a rate of 95%, in standard deviations of one replicate, that the exact binomial test sees."""
    usual = 0.05
    # Bisection for the fewest misses that fail the test. P(misses ≥ k) is an incomplete beta function.
    passing, failing = np.zeros_like(count), count + 1
    while np.any(failing - passing > 1):
        middle = np.ceil((passing + failing) / 2)
        fails = ~(special.betainc(middle, count - middle + 1, usual) >= level / 2) | (middle == failing)
        passing, failing = np.where(fails, passing, middle), np.where(fails, middle, failing)
    seen = np.where(failing <= count, special.betaincinv(failing, count - failing + 1, POWER), np.inf)
    return (seen - usual) / np.sqrt(usual * (1 - usual))


MEAN_SHIFT = Yardstick(phrase="a mean off by {:.2g} sd", smallest=_mean_shift)
# A variance moves twice as far as its standard deviation.
VARIANCE_SHARE = Yardstick(phrase="a variance off by {:.1%}", smallest=_variance_share, per_slack=4)
LOSS_SHIFT = Yardstick(phrase="a loss off by {:.2g} sd", smallest=_loss_shift)
RATE_SHIFT = Yardstick(phrase="a rate of 95% too low by {:.2g} sd", smallest=_rate_shift)


class Standing(StrEnum):
    TESTED = "tested"
    DOUBTFUL = "doubtful"
    NO_THEORY = "no theory"


class Evidence(NamedTuple):
    """What a check found at one path value, before the run's false-alarm budget turns it into a verdict."""

    point: int
    check: str
    finding: str
    p_value: float = np.nan  # NaN where no test was possible
    sign: float = 1.0  # of simulation less theory
    replicates: float = 0.0  # behind the test
    dof: float = 0.0  # the number of directions tested; 0 where nothing is random
    slack: float = 0.0  # the rounding allowed for, in standard deviations
    standing: Standing = Standing.TESTED
    caveat: str = ""  # a reason why the check cannot pass, though it may fail
    parts: int = 1  # the tests that share the check's level
    caveat_until: int = 0  # the replicates with which the caveat would go; 0 if more would not remove it
    shares: int = (
        1  # of the false-alarm budget: 0 if no chance is involved, more if the row serves a whole path
    )
    claimed: str = ""  # what outside code claims to be, which a failure repeats

    @classmethod
    def along_path(cls, check: str, points: Iterable[int], **columns: Any) -> list["Evidence"]:
        """A row for each point. A column is a list or an array with an entry for each, or one value for all."""
        given = cls._field_defaults | columns | {"point": list(points), "check": check}
        return list(map(cls._make, zip(*(_entries(given[name]) for name in cls._fields), strict=False)))

    def with_caveat(self, caveat: str) -> "Evidence":
        return self._replace(caveat=f"{self.caveat}; {caveat}" if self.caveat else caveat, caveat_until=0)


def _entries(column: Any) -> Iterable[Any]:
    if isinstance(column, np.ndarray):
        return list(column.tolist())  # Python's numbers are quicker to compare and to print than NumPy's
    return column if isinstance(column, list) else itertools.repeat(column)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The simulation of one subject, beside its theory."""

    totals: Totals
    estimates: Mapping[str, Estimate]  # by metric, before any rescaling
    known: Known  # the exact values, likewise
    theory: Theory

    @property
    def subject(self) -> Subject:
        return self.totals.subject


class Check:
    """A test of the simulation against theory. It only watches the fits, and changes nothing in a study."""

    info: CheckInfo
    yardstick: Yardstick = LOSS_SHIFT  # how its power is stated

    def applies(self, subject: Subject) -> bool:
        """Return whether this estimator gets rows from the check."""
        return True

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        """Return the observers that must see the fits, for the sums that `evidence` reads."""
        return []

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        """Return what the check found, as a row for each path value."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self.info.name

    def without_test(self, point: int, reason: str, standing: Standing) -> Evidence:
        return Evidence(point=point, check=self.name, finding=reason, standing=standing)


# Replicates that are held to theory one by one, each beside its own exact law.


T = TypeVar("T", bound=Accumulator)


class Checked:
    """The first `count` replicates of a batch. Arrays are (designs, responses, path), as theory's are."""

    def __init__(self, scored: ScoredFits, theory: Theory, count: int) -> None:
        self.scored, self.subject, self.count = scored, scored.subject, count
        if theory.facts.one_law:
            self.laws = theory.fixed
        else:
            self.laws = scored.shared.get(
                (theory, count), lambda: theory.given(scored.draws.conditions.first(count))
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
        fits, draws, count = self.scored.fits, self.scored.draws, self.count
        return self.rounding.standardise_fits(
            noise=draws.y[:count, :count] - draws.conditions.mean[:count, None] if less_noise else None,
            estimates=None if fits.theta is None else self.arranged(self.scored.estimates),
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
        if self.scored.valid is None:
            return ~self.doubtful
        return ~self.doubtful & self.arranged(self.scored.valid)


class LawObserver(Observer[T]):
    """An observer of the replicates that are checked one by one."""

    def __init__(self, subject: Subject, theory: Theory) -> None:
        self.limit, self._theory = subject.checked, theory

    def observe(self, scored: ScoredFits) -> T | None:
        return self.compare(Checked(scored, self._theory, scored.before(self.limit)))

    def compare(self, checked: Checked) -> T | None:
        raise NotImplementedError


def claim_of(subject: Subject) -> Claim:
    """That of a subject which is known to make one."""
    assert subject.prepared.claim
    return subject.prepared.claim


# What keeps any check from passing: failed fits, and laws that rounding blurs.


# A check cannot pass if rounding blurs more than this share of the designs.
BLURRED_SHARE = 0.1

DOUBTFUL = (
    "double precision cannot tell: the design's rank or leading directions are in doubt, "
    "a kernel matrix is nearly singular, or the fit overflows"
)
UNRESOLVED = "double precision cannot tell: rounding error hides directions that carry part of the variance"
NO_CLAIM = "the estimator is not affine in y, or makes no claim"


def with_failures(rows: list[Evidence], totals: Totals) -> list[Evidence]:
    """The evidence, qualified where fits failed. The fits that happened to succeed cannot vouch for the rest."""
    used = fits_used(totals)
    failed = totals.replicates - used
    if not failed.any():
        return rows

    def qualified(row: Evidence) -> Evidence:
        k = row.point
        if row.standing == Standing.NO_THEORY:
            return row
        if used[k] < 2:
            reason = f"{failed[k]:,.0f} of {totals.replicates:,} fits failed"
            return Evidence(point=k, check=row.check, finding=reason, standing=Standing.DOUBTFUL)
        return row.with_caveat(
            f"{failed[k]:,.0f} fits failed" if failed[k] else "fits failed elsewhere on the path"
        )

    return [qualified(row) for row in rows]


def with_claim(rows: list[Evidence], subject: Subject) -> list[Evidence]:
    """Return the evidence, with what outside code claims to be. The noise does not depend on that claim."""
    for statement in subject.prepared.statements:
        if isinstance(statement, WrittenClaim):
            return [row if row.check == "noise" else row._replace(claimed=statement.text) for row in rows]
    return rows


class _Blur(LawObserver[Total]):
    """Counts the replicates whose law is in doubt, those with directions that rounding hides, and all."""

    name = "blur"

    def compare(self, checked: Checked) -> Total:
        counted = [checked.doubtful, checked.valid & checked.rounding.unresolved, np.ones(checked.shape)]
        return Total(np.array(counted).sum(axis=(1, 2)))


class LawCheck(Check):
    """A check against the exact law of an affine estimator. It allows for what rounding does to that law."""

    def law_observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        """Those that it needs where replicates are checked one by one."""
        raise NotImplementedError

    def test(self, comparison: Comparison) -> list[Evidence]:
        raise NotImplementedError

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        if subject.facts.noise.no_verdict or not subject.checked:
            return []
        return [_Blur(subject, theory), *self.law_observers(subject, theory)]

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        rows = self._with_caveats(comparison)
        if probed := probed_in(
            comparison.subject.prepared.statements
        ):  # it knows better why a law is lacking
            for index, row in enumerate(rows):
                if reason := probed.findings[row.point].reason:
                    rows[index] = self.without_test(row.point, reason, Standing.NO_THEORY)
        return rows

    def _with_caveats(self, comparison: Comparison) -> list[Evidence]:
        subject = comparison.subject
        if reason := NO_CLAIM if subject.prepared.claim is None else subject.facts.noise.no_verdict:
            return [self.without_test(k, reason, Standing.NO_THEORY) for k in range(subject.size)]
        doubtful, unresolved = comparison.totals.memo.get(_Blur, lambda: _blurred_shares(comparison))
        scope = ""
        if not subject.facts.one_law:
            count = min(comparison.totals.replicates, subject.checked)
            scope = f" (first {count:,} replicates, each standardised by its own law)"
        if not (scope or doubtful.any() or unresolved.any()):
            return self.test(comparison)

        def qualified(row: Evidence) -> Evidence:
            if row.standing == Standing.NO_THEORY:
                return row
            if doubtful[row.point] > 1 - BLURRED_SHARE:
                return self.without_test(row.point, DOUBTFUL, Standing.DOUBTFUL)
            if doubtful[row.point] + unresolved[row.point] > BLURRED_SHARE:
                row = row.with_caveat(UNRESOLVED)
            return row._replace(finding=row.finding + scope) if scope else row

        return [qualified(row) for row in self.test(comparison)]


def _blurred_shares(comparison: Comparison) -> tuple[Array, Array]:
    """Along the path: the share of replicates whose law is in doubt, and that with hidden directions."""
    subject, theory = comparison.subject, comparison.theory
    if not subject.checked:
        rounding = theory.fixed.rounding(claim_of(subject))
        return rounding.doubtful[0].astype(float), rounding.unresolved[0, 0].astype(float)
    doubtful, unresolved, count = _Blur(subject, theory).total(comparison.totals.tally).value
    return doubtful / count, unresolved / count
