"""The `exact_law` check: a likelihood fit's simulated means, against the law that theory lists outcome by outcome.

The count of replicates without an estimate has a binomial law. Given that count, the other fits are independent
draws from the list, so Bernstein's inequality holds the mean of each coefficient and of each loss.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from biasvar._checks.base import Check, Comparison, Evidence
from biasvar._checks.statistics import BOUNDED_SHIFT, bernstein_tail, binomial_p_value
from biasvar._metrics.losses import fits_used, separated_fits
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar.theory._glm_law import LikelihoodTheory, ListedLaw

# How far the solver may move a mean, as a share of its values' root mean square: for ours, and for outside code.
ACCURACY, OUTSIDE_ACCURACY = 1e-7, 0.005
MOMENTS = np.arange(3, 41)


class _Test(NamedTuple):
    """One test's p-value, the direction of its departure from theory, and what it found in words."""

    p_value: float
    sign: float
    finding: str


class ExactLawCheck(Check):
    """Tests how often the estimate exists, and the means of its coefficients and losses where it does."""

    info = CheckInfo(name="exact_law", label="exact law")
    sensitivity = BOUNDED_SHIFT

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        subject, theory = comparison.subject, comparison.theory
        assert isinstance(theory, LikelihoodTheory)
        if isinstance(laws := theory.listed(subject.prepared.statements), str):
            return self.without_theory(subject, laws)
        return [self._row(point, law, comparison) for point, law in enumerate(laws)]

    def _row(self, point: int, law: ListedLaw, comparison: Comparison) -> Evidence:
        used, replicates = fits_used(comparison.totals)[point], comparison.totals.replicates
        fixed = comparison.subject.facts.fixed
        assert fixed
        accuracy = OUTSIDE_ACCURACY if comparison.subject.prepared.is_outside else ACCURACY
        missing = separated_fits(comparison.totals)[point]
        tests = [
            _Test(
                float(binomial_p_value(missing, used + missing, np.array(law.missing), 1e-9)),
                np.sign(missing - (used + missing) * law.missing),
                f"{missing:,} of {used + missing:,.0f} have no estimate, where theory gives {law.missing:.2%}",
            )
        ]
        # A coefficient that is always 0 has no size of its own, so its unit is what would move η by 1.
        sizes = np.abs(fixed.phi[0]).max(axis=0)
        unit = 1 / np.where(sizes > 0, sizes, 1)
        units = {"bias": unit} | dict.fromkeys(("mse", "norm2"), accuracy * unit @ unit)
        for name, values in law.values.items():
            if used and name in comparison.estimates:
                simulated = np.atleast_1d(comparison.estimates[name].value[point])
                room = accuracy * units.get(name, accuracy)
                tests += _tests_of_means(name, simulated, values, law.probability, used, accuracy, room)
        worst = min(tests)
        return Evidence(
            point=point,
            check=self.name,
            finding=f"of {len(tests)} values, the least likely: {worst.finding}",
            # Some replicate may have had an outcome that is left out of the list.
            p_value=min(len(tests) * worst.p_value + replicates * law.omitted, 1.0),
            sign=worst.sign,
            replicates=float(max(used, 1)),
            dof=1,
            slack=accuracy,
            parts=len(tests),
        )


def _tests_of_means(
    name: str,
    simulated: Array,
    values: Array,
    probability: Array,
    count: float,
    accuracy: float,
    room: Array | float,
) -> list[_Test]:
    """Return a test of each simulated mean of `count` draws from the values (outcomes, …).

    The solver may move it by the share `accuracy` of the values' size, and by `room` besides.
    """
    values = values.reshape(len(values), -1)
    exact = probability @ values
    variance = probability @ (values - exact) ** 2
    allowed = accuracy * np.sqrt(exact**2 + variance) + room
    gaps = count * np.maximum(np.abs(simulated - exact) - allowed, 0)
    p_values = bernstein_tail(gaps, count * variance, _bernstein_scale(values - exact, probability))
    return [
        _Test(
            float(p_values[j]),
            float(np.sign(simulated[j] - exact[j])),
            f"{name}{f' of feature {j + 1}' if name == 'bias' else ''} is {simulated[j] - exact[j]:+.2g} "
            f"from theory, where one replicate's sd is {np.sqrt(variance[j]):.2g}",
        )
        for j in np.flatnonzero(~np.isnan(simulated))
    ]


def _bernstein_scale(deviations: Array, probability: Array) -> Array:
    """Return a c for each column X, with E|X|ᵏ ≤ k!·cᵏ⁻²·Var X/2 for every k ≥ 3.

    That is far less than the third of the largest |X| which always serves, if the large values are unlikely.
    """
    largest = np.abs(deviations).max(axis=0)
    shares = np.abs(deviations) / np.where(largest > 0, largest, 1)
    power = shares**2
    variance, ratios = np.maximum(probability @ power, np.finfo(float).tiny), []
    for _ in MOMENTS:
        power *= shares
        ratios.append(probability @ power / variance)
    ratios[-1] = np.ones_like(variance)  # which bounds this ratio and every later one
    k = MOMENTS[:, None]
    return largest * ((2 * np.array(ratios) / special.factorial(k)) ** (1 / (k - 2))).max(axis=0)
