"""Who wins: the best point of each path, the order of the estimators, and the ties.

The summary, the tables, the figures and the slider all ask here, so that they cannot disagree. Theory that a check
has refuted never gets this far: `parts.whole` withholds it.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri, stdtrit

from biasvar._results import catalogue
from biasvar._results.estimates import Estimates, coefficient_errors
from biasvar._results.labels import Labels
from biasvar._results.parts import by_cell_and_point, cell_count, cells, config, estimators, group, setting
from biasvar._results.variables import INFINITE_MEAN, MetricInfo
from biasvar._results.verdicts import failed_checks
from biasvar._schema import Array
from biasvar._text.label import Label

TIE_LEVEL = 0.05
# Beyond this share of fits that failed or do not exist, an average says more about which data sets were given up
# than about the method.
MAX_FAILED = 0.01
# With fewer stored replicates, their correlation is too rough to use, and the comparison is unpaired.
MIN_PAIRED = 30
# Two medians differ even if no replicate lies above one and below the other. So this many are taken to do so.
UNSEEN_CROSSINGS = 2
ALIKE = 1e-10  # two losses within this share of each other differ only by rounding

WORSE_BY = "worse by"  # comes before a gap from the best
NO_ESTIMATE = "with no estimate"  # follows a count of separated data sets
NOT_COMPARABLE = "not comparable"
WITH_CONSTANT = "includes the constant"
CONSTANT_MEANING = "estimators are ranked without the constant's coefficient, since some fit a free intercept"


@dataclass(frozen=True, kw_only=True, eq=False)
class Placing:
    """An estimator in one cell, at one point of its path."""

    name: str = ""
    found: Estimates  # what is shown
    # What is compared. It differs for a ratio, which ranks as its loss does, and where a constant is left out.
    tested: Estimates
    cell: int
    point: int
    is_part: bool = False  # whether the metric is a loss's bias² or variance
    chances: int = 1  # the points among which the simulation picked this one
    with_constant: bool = False  # whether what is shown includes a coefficient that the ranking leaves out
    failed_check: bool = False  # anywhere in this cell
    tied: bool = False  # the best itself, or not measurably worse than it
    gap: float = np.nan  # how much worse than the best it is, where both have a mean to go by
    gap_mcse: float = np.nan

    @property
    def at(self) -> tuple[int, int]:
        return self.cell, self.point

    @property
    def path_value(self) -> tuple[str, Any]:
        return self.found.path_value(*self.at)

    @property
    def estimate(self) -> float:
        return float(self.found.estimate[self.at])

    @property
    def mcse(self) -> float:
        return float(self.found.mcse[self.at])

    @property
    def exact(self) -> float:
        return float(self.found.exact[self.at])

    @property
    def note(self) -> str:
        return str(self.found.note[self.at])

    @property
    def failed(self) -> int:
        return int(np.nan_to_num(self.found.failed[self.at]))

    @property
    def separated(self) -> int:
        return int(self.found.separated[self.at])

    @property
    def test_errors(self) -> Array:
        """Return the part of its error that comes from the test points, as terms whose squares add up."""
        data, name = self.tested.data, f"{self.tested.info.name}_test_errors"
        return (
            np.nan_to_num(by_cell_and_point(data, name, "test_term")[self.at])
            if name in data
            else np.zeros(1)
        )

    @property
    def comparable(self) -> bool:
        return bool(_comparable(self.found.used[self.at], self.failed))

    @property
    def exact_cost(self) -> float:
        return cost_sign(self.tested.info) * float(self.tested.exact[self.at])

    @property
    def cost(self) -> float:
        """Return what it is ranked by, least first: theory's value, where the average is unreliable."""
        if self.note and not np.isnan(self.exact_cost):
            return self.exact_cost
        return cost_sign(self.tested.info) * float(self.tested.estimate[self.at])

    @property
    def sampled_costs(self) -> Array:
        return cost_sign(self.tested.info) * self.tested.samples[self.at]

    @property
    def leads(self) -> bool:
        """Return whether it is the best, or cannot be told from it. An infinite mean never leads."""
        return self.tied and self.note != INFINITE_MEAN


@dataclass(frozen=True)
class Ranking:
    """The estimators that have a value in one cell, best first."""

    placings: list[Placing]

    @property
    def compared(self) -> list[Placing]:
        """Return those that did not fail too often to be compared."""
        return [each for each in self.placings if each.comparable]

    @property
    def leaders(self) -> list[Placing]:
        """Return the first, and those that cannot be told from it."""
        return [*self.placings[:1], *(each for each in self.placings[1:] if each.leads)]

    @functools.cached_property
    def best(self) -> Placing | None:
        """Return the first, if it has a rival. An average that has not converged is never called the best."""
        return self.placings[0] if len(self.compared) > 1 and not self.placings[0].note else None

    @property
    def winner(self) -> Placing | None:
        """Return the best, if it has no tie."""
        return self.best if len(self.leaders) == 1 else None

    def of(self, name: str) -> Placing | None:
        return next((each for each in self.placings if each.name == name), None)


def is_ranked(info: MetricInfo) -> bool:
    """Return whether estimators can be put in order by a metric."""
    return bool(info.best) and not info.dims


def cost_sign(info: MetricInfo) -> int:
    """Return the factor that makes less of the metric better."""
    return -1 if info.best == "greatest" else 1


def _comparable(used: Array, failed: Array | int) -> Array:
    """Return where few enough fits failed for the average to be compared with others."""
    return failed <= MAX_FAILED * (used + failed)


# The best point of a path


def path_judge(result: xr.DataTree, *shown: MetricInfo) -> MetricInfo:
    """Return the metric at whose best value a path stands, for metrics that are shown together.

    A loss's parts, differences and ratios go where the loss goes. Metrics that would choose different points, or
    none, stand at the least main loss: each at its own best would describe no estimator that exists.
    """
    known = catalogue.metrics(result)
    own = (_loss_of(known, info) or known.get(info.compares, info) for info in shown)
    judges = {info.name: info for info in own if is_ranked(info)}
    return judges.popitem()[1] if len(judges) == 1 else known[catalogue.main_loss(result)]


def _loss_of(known: Mapping[str, MetricInfo], part: MetricInfo) -> MetricInfo | None:
    return next((loss for loss in known.values() if part.name in loss.parts), None)


def costs(info: MetricInfo, estimate: Array, exact: Array, used: Array, failed: Array) -> Array:
    """Return what to choose among some points by, least first. It is infinite where a point cannot be chosen.

    That is theory where it knows every point, and else the simulation. Points that failed too often are passed
    over, and if all did, those that failed least remain.
    """
    known, sign = ~np.isnan(estimate), cost_sign(info)
    guide = estimate if np.isnan(exact[known]).any() else exact
    guide = np.minimum(np.where(sign * exact == np.inf, np.inf, sign * guide), np.finfo(float).max)
    eligible = known & _comparable(used, failed)
    if known.any() and not eligible.any():
        eligible = known & (failed == failed[known].min())
    return np.where(eligible, guide, np.inf)


def best_points(judge: Estimates) -> list[int]:
    """Return the position of the path's best point in each cell."""
    return [_best_point(judge, cell) for cell in range(len(judge.estimate))]


def _best_point(judge: Estimates, cell: int) -> int:
    """Return the position of the path's best point in one cell. Points with failed fits are compared in pairs."""
    guide = costs(judge.info, judge.estimate[cell], judge.exact[cell], judge.used[cell], judge.failed[cell])
    points = np.flatnonzero(guide < np.finfo(float).max)
    if _chances(judge, cell) == 1 or not judge.failed[cell, points].any():
        return int(guide.argmin())
    return _first([Placing(found=judge, tested=judge, cell=cell, point=int(at)) for at in points]).point


def _chances(judge: Estimates, cell: int) -> int:
    """Return among how many points the simulation picks. Where theory picks, luck has no part."""
    known = ~np.isnan(judge.estimate[cell])
    return int(known.sum()) if np.isnan(judge.exact[cell, known]).any() else 1


def on_edges(result: xr.DataTree, judges: Iterable[tuple[str, Estimates]]) -> list[Label]:
    """Return a sentence on those of these estimators whose best point is an end of their grid, if there are any."""
    names = [name for name, judge in judges if _best_on_an_edge(result, name, judge)]
    advice = ", the best value is on the edge of the grid: a wider grid may do better."
    return ["For " + Labels(result).estimators(names) + advice] if names else []


def _best_on_an_edge(result: xr.DataTree, name: str, judge: Estimates) -> bool:
    """Return whether, in some cell, the best point is an end of a grid that the user gave, and could extend.

    A default grid reaches the optimum or the path's natural end. So does a grid that starts at 0.
    """
    parameters, values = judge.path
    if values.shape[1] < 2:
        return False
    stored = config(result)
    for cell, (levels, point) in enumerate(zip(cells(result), best_points(judge), strict=True)):
        parameter, grid = parameters[cell, point], values[cell, np.isfinite(judge.used[cell])]
        keys = ("vary", "lambda" if parameter == "lam" else parameter)
        is_users = any(setting(stored, levels, f"estimators.{name}.{key}") is not None for key in keys)
        if is_users and len(grid) > 1 and not isinstance(grid[0], str) and judge.used[cell, point] > 0:
            best = values[cell, point]
            if best == grid.max() < np.inf or best == grid.min() != 0:
                return True
    return False


# The order of the estimators


def rankings(
    result: xr.DataTree,
    metric: str = "",
    *,
    judge: MetricInfo | None = None,
    names: Iterable[str] | None = None,
    cells: Iterable[int] | None = None,
) -> list[Ranking]:
    """Return the ranking by `metric` in each cell, with paths at the best `judge`. By default, of all in all."""
    metric = metric or catalogue.main_loss(result)
    everyone, info = estimators(result), catalogue.metrics(result)[metric]
    judge = judge or path_judge(result, info)
    having = [name for name in (everyone if names is None else names) if metric in everyone[name].data_vars]
    found = {name: Estimates.of(everyone[name], info) for name in having}
    judges = found if judge == info else {name: Estimates.of(everyone[name], judge) for name in having}
    return rank(result, found, judges, cells)


def rank(
    result: xr.DataTree,
    found: Mapping[str, Estimates],
    judges: Mapping[str, Estimates],
    cells: Iterable[int] | None = None,
) -> list[Ranking]:
    """Return the ranking in each cell, of values that the caller has read.

    Ties are paired tests against the best, which share 5% among them. So the truly best is among the ties at least
    95% of the time, though one of many equal estimators is left out more often than 5%. Infinite means come after
    the others, and last those that failed too often to be compared.
    """
    known, refuted = catalogue.metrics(result), failed_checks(result)
    wanted = range(cell_count(result)) if cells is None else list(cells)
    freed = _freed_constants(result, found.values())
    by_cell: list[list[Placing]] = [[] for _ in wanted]
    for name, shown in found.items():
        loss = _loss_of(known, shown.info)
        tested = Estimates.of(shown.data, known[shown.info.compares]) if shown.info.compares else shown
        tested = tested.as_part_of(loss) if loss else tested
        tested, with_constant = _on_shared_coefficients(result, tested, loss or tested.info, freed)
        for placings, cell in zip(by_cell, wanted, strict=True):
            placing = Placing(
                name=name,
                found=shown,
                tested=tested,
                cell=cell,
                point=_best_point(judges[name], cell),
                is_part=loss is not None,
                chances=_chances(judges[name], cell),
                with_constant=bool(with_constant[cell]),
                failed_check=(name, cell) in refuted,
            )
            if not np.isnan(placing.estimate):
                placings.append(placing)
    return [_ranked(placings, result.attrs["baseline"]) for placings in by_cell]


def _has_study_coefficients(data: xr.Dataset) -> bool:
    """Return whether an estimator has an error for each of the study's features, and no features of its own."""
    has_own = data["own_features"].any() if "own_features" in data else "feature" in data
    return ("bias" in data or "rmse" in data) and not has_own


def _freed_constants(result: xr.DataTree, found: Iterable[Estimates]) -> Array:
    """Return, as (cells, features), the constant features that some estimator replaces by a free intercept."""
    problem = group(result, "problem")
    features = problem["feature"].values.reshape(cell_count(result), -1)
    freed = np.zeros(features.shape, dtype=bool)
    for data in (each.data for each in found if each.info.square_of == "coefficients"):
        if _has_study_coefficients(data):
            # Such a feature is dropped. If that holds in only some cells, its coefficient there is always 0.
            lacks, coefs = np.ones_like(freed), data["coef"].values
            is_padding = ~np.isfinite(by_cell_and_point(data, "used"))
            is_zero = (coefficient_errors(data) == 0) | is_padding[..., None]
            lacks[:, coefs] = is_zero.all(axis=1) & (features[:, coefs] == "1")
            freed |= lacks
    return freed


def _on_shared_coefficients(
    result: xr.DataTree, found: Estimates, loss: MetricInfo, freed: Array
) -> tuple[Estimates, Array]:
    """Return a coefficient error without the freed constants, and the cells in which that changes it."""
    data, nowhere = found.data, np.zeros(len(freed), dtype=bool)
    if not (freed.any() and loss.parts and _has_study_coefficients(data)):
        return found, nowhere
    coefs = data["coef"].values
    left_out = freed[:, coefs] & (coefficient_errors(data) > 0).any(axis=1)
    if not left_out.any():
        return found, nowhere
    theta0 = group(result, "problem")["theta0"].values.reshape(len(freed), -1)[:, coefs]
    with np.errstate(all="ignore"):
        return found.without_coefficients(left_out, theta0, loss), np.asarray(left_out.any(axis=1))


def _ranked(placings: list[Placing], baseline: str) -> Ranking:
    """Return one cell's placings in order, each with its gap from the best and whether that is a tie."""
    placings = sorted(placings, key=lambda each: (not each.comparable, each.exact_cost == np.inf, each.cost))
    compared = [each for each in placings if each.comparable]
    if not compared:
        return Ranking(placings)
    best = _first([each for each in compared if each.exact_cost != np.inf] or compared, baseline)
    # A point that the simulation picked had as many chances to look best as its path has points.
    critical = float(-ndtri(TIE_LEVEL / (2 * max(len(compared) - 1, 1) * best.chances)))
    others = [_against(each, best, baseline, critical) for each in compared if each is not best]
    return Ranking([replace(best, tied=True, gap=0.0, gap_mcse=0.0), *others, *placings[len(compared) :]])


def _first(placings: list[Placing], baseline: str = "") -> Placing:
    """Return the best. An average over fewer replicates must also be less on those that both have."""
    best, *others = sorted(placings, key=lambda each: (each.failed > 0, each.cost))
    for other in others:
        if best.with_constant and not other.with_constant and abs(other.cost - best.cost) <= _rounding(best):
            best = other  # of equal fits, the one that shows the lesser number
        elif other.failed or other.is_part:
            gap, _, _ = _gap(other, best, baseline, critical=0)
            if gap < -_rounding(best):
                best = other
    return best


# Ties


def _rounding(placing: Placing) -> float:
    """Return the gap from a placing below which only rounding can be at work."""
    return ALIKE * float(np.fmax(abs(placing.tested.estimate[placing.at]), placing.tested.mcse[placing.at]))


def _against(other: Placing, best: Placing, baseline: str, critical: float) -> Placing:
    """Return `other` with its gap from the best, and whether that is a tie."""
    if any(each.note and np.isnan(each.exact_cost) for each in (other, best)):
        gap = other.cost - best.cost
        beaten = gap == np.inf or (
            _loses_robustly(other, best, critical) and not gap < critical * _error_of_points(other, best)
        )
        return replace(other, tied=not beaten)
    gap, error, critical = _gap(other, best, baseline, critical)
    beaten = gap > critical * error + _rounding(best)
    # The gap of a ratio is in the ratio's own units.
    unit = other.estimate / other.cost if other.found.info.compares and other.cost else 1
    return replace(other, tied=not beaten, gap=gap * unit, gap_mcse=error * unit)


def _gap(other: Placing, best: Placing, baseline: str, critical: float) -> tuple[float, float, float]:
    """Return how much worse `other` is, the standard error of that, and how many of those make it measurable."""
    both, gap = (other, best), other.cost - best.cost
    # Two estimates are paired in one way by the replicates, and in another by the test points.
    first, second = (
        float(np.sqrt(np.maximum(each.tested.mcse[each.at] ** 2 - np.sum(each.test_errors**2), 0)))
        for each in both
    )
    of_points = _error_of_points(other, best)
    exact_gap = other.exact_cost - best.exact_cost
    if (other.note or best.note or other.is_part) and not np.isnan(exact_gap):
        return exact_gap, 0.0, critical
    if other.note or best.note:
        error = (0 if other.note else first) + (0 if best.note else second)
        return gap, float(np.hypot(error, of_points)), critical
    paired = float(sum(each.tested.diff_mcse[each.at] for each in both))  # the baseline's own is 0
    if baseline and baseline in (other.name, best.name) and not np.isnan(paired):
        gap = float(other.tested.diff[other.at] - best.tested.diff[best.at])
        return cost_sign(best.tested.info) * gap, paired, critical
    correlation, support = _correlation(other, best)
    error = float(np.sqrt((first - second) ** 2 + 2 * (1 - correlation) * first * second))
    if support < np.inf and critical and 0 < error < (unpaired := np.hypot(first, second)):
        # Doubt about the correlation can cost no more than doing without it.
        critical = min(float(stdtrit(support, ndtr(critical))), critical * unpaired / error)
    if (other.failed or best.failed) and best.tested.median_of is None:
        gap, error = _despite_failures(other, best, gap, error, critical)
    return gap, float(np.hypot(error, of_points)), critical


def _error_of_points(one: Placing, other: Placing) -> float:
    """Return the standard error that the test points leave in the gap between two estimates."""
    return float(np.linalg.norm(one.test_errors - other.test_errors))


def _despite_failures(
    other: Placing, best: Placing, gap: float, error: float, critical: float
) -> tuple[float, float]:
    """Return the gap on the replicates where both fits succeeded, and its standard error.

    By Cauchy–Schwarz, leaving out k replicates moves a mean by at most √k standard errors. The gap between the
    two averages stands if it is measurable even so. Otherwise only the stored replicates can tell.
    """
    sway = (
        np.sqrt(best.failed) * other.tested.mcse[other.at] + np.sqrt(other.failed) * best.tested.mcse[best.at]
    )
    if abs(gap) > sway + critical * error:
        return gap, error
    first, second = _shared_samples(other, best)
    if len(first) < 2:
        return 0.0, np.inf
    gaps = first - second
    return float(gaps.mean()), float(gaps.std(ddof=1) / np.sqrt(len(gaps)))


def _shared_samples(one: Placing, other: Placing) -> tuple[Array, Array]:
    """Return each one's costs in the stored replicates that both have."""
    first, second = one.sampled_costs, other.sampled_costs
    if len(first) != len(second):
        return first[:0], second[:0]
    both = np.isfinite(first) & np.isfinite(second)
    return first[both], second[both]


def _correlation(one: Placing, other: Placing) -> tuple[float, float]:
    """Return the correlation of two estimates, and the degrees of freedom of the error that follows from it.

    It is taken from the stored replicates, and is less if one estimate has replicates that the other lacks.
    """
    first, second = _shared_samples(one, other)
    is_median = one.tested.median_of is not None
    if is_median:  # two medians are correlated as the events that a replicate lies above each of them
        first, second = 1.0 * (first > one.cost), 1.0 * (second > other.cost)
    if len(first) < MIN_PAIRED or np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0, np.inf
    correlation, support = min(float(np.corrcoef(first, second)[0, 1]), 1.0), np.inf
    fewer, more = sorted(
        (each.tested.used if each.tested.median_of is None else each.tested.median_of)[each.at]
        for each in (one, other)
    )
    if one.is_part:  # a small bias² is the square of a mean, and squares are correlated as ρ²
        correlation = min(correlation, correlation**2)
    if is_median:
        correlation -= 2 * (UNSEEN_CROSSINGS + one.failed + other.failed) / len(first)
    elif len(first) < fewer:
        if np.allclose(first, second, rtol=ALIKE, atol=0):  # any gap arose in replicates that are not stored
            return 0.0, np.inf
        support = _differing(first, second)
    return float(max(correlation, -1) * np.sqrt(fewer / more)), support


def _differing(first: Array, second: Array) -> float:
    """Return how many replicates carry the distance of their correlation from 1, by Satterthwaite's count.

    Two estimators that mostly make the same choice may differ in only a handful of the stored replicates.
    """
    squares = ((first - first.mean()) / first.std() - (second - second.mean()) / second.std()) ** 2
    return float(squares.sum() ** 2 / (squares @ squares)) if squares.any() else np.inf


def _loses_robustly(other: Placing, best: Placing, critical: float) -> bool:
    """Return whether the sign test and a self-normalised mean both say so. Neither needs a variance."""
    first, second = other.sampled_costs, best.sampled_costs
    with np.errstate(invalid="ignore"):  # two infinite losses are a tie, and so is a failed fit
        gaps = np.nan_to_num(first - second) if len(first) == len(second) else np.zeros(0)
    gaps[np.abs(gaps) <= ALIKE * np.abs(np.nan_to_num(second[: len(gaps)], posinf=0))] = 0
    return all(each.sum() > critical * np.linalg.norm(each) for each in (gaps, np.sign(gaps)))
