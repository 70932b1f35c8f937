"""Reads one metric of each estimator in many cells, for the figures of a whole sweep: `curves` and `nested_loop`."""

import math
from dataclasses import dataclass, replace

import numpy as np

from biasvar._errors import InputError
from biasvar._results.at import listed
from biasvar._results.parts import by_cell_and_point
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar.plots._series import ROUNDING, WIDE_RANGE, Series
from biasvar.plots._styles import MANY_LOOKS, Look
from biasvar.plots._subset import Coefs, Subset, has_path, stores
from biasvar.plots._text import written
from biasvar.plots._view import View, Where

_LEAST_SPREAD = 0.1  # of a log axis, that the lines of a typical cell must cover to be told apart


@dataclass(frozen=True)
class Line:
    """One line of such a figure: an estimator in many cells, with its path at one value in each."""

    label: str
    look: Look
    views: list[View]  # one for each cell

    def part(self, start: int, count: int) -> "Line":
        """Return the line over `count` of its cells, from position `start`."""
        return replace(self, views=self.views[start : start + count])

    def series(self, metric: str, feature: str = "") -> Series:
        """Return a metric over the cells. One over `coef` is taken at the feature of that name, where a cell has it."""
        if not feature:
            return Series.joined(self.views, metric)
        return Series.stacked([_of_feature(view, metric, feature) for view in self.views])


def _of_feature(view: View, metric: str, feature: str) -> Series:
    (places,) = np.nonzero(view.text("feature") == feature)
    if not len(places):
        return Series.given(*np.full(3, np.nan))
    return Series.of(view.at_coef(int(places[0])), metric)


def require_sweep(chosen: Subset, figure: str, along: str | None) -> None:
    """Refuse a result without a sweep, and an `along` that is not a free swept key."""
    keys = [key for key in chosen.levels if key not in chosen.at]
    if not chosen.levels:
        raise InputError(
            f"{figure} needs a sweep or scenarios. Along a path, or for one cell, use the figure metrics."
        )
    if along is not None and chosen.checked_axis(along, chosen.names) not in keys:
        raise InputError(
            f"{figure} needs a swept key as its axis, and {along} is a path. "
            f"Choose from: {', '.join(keys)}. Along a path, use the figure metrics."
        )


def _errors(chosen: Subset) -> list[Array]:
    """Return each estimator's least simulated prediction error in each cell."""
    found = (by_cell_and_point(chosen.everyone[name], chosen.main_loss) for name in chosen.names)
    return [np.fmin.reduce(errors, axis=1) for errors in found]


def errors_differ(chosen: Subset) -> bool:
    """Return whether the estimators' errors differ. They do not in a study of several intervals round one fit."""
    if chosen.main_loss == "train_error":  # a data function gave no truth, and this must not rank them
        return False
    first, *others = _errors(chosen)
    return not all(np.allclose(each, first, rtol=ROUNDING, atol=0, equal_nan=True) for each in others)


def _lines_merge(chosen: Subset, least_range: float = 1) -> bool:
    """Return whether the cells' errors differ so much more than the estimators' that their lines would merge.

    The greatest error must also be over `least_range` times the least.
    """
    errors = np.array(_errors(chosen))
    if len(errors) < 2 or not (np.isfinite(errors) & (errors > 0)).all():
        return False
    within_cells, overall = np.median(np.ptp(np.log(errors), axis=0)), np.ptp(np.log(errors))
    return bool(overall > math.log(least_range) and within_cells < _LEAST_SPREAD * overall)


def can_be_told_apart(chosen: Subset) -> bool:
    """Return whether the estimators' errors differ visibly, as they are or as ratios to a baseline's."""
    return errors_differ(chosen) and bool(chosen.result.attrs["baseline"] or not _lines_merge(chosen))


def default_metric(chosen: Subset) -> str:
    """Return prediction error, or its ratio to the baseline's if the lines would merge and the ratio is sound."""
    baseline = chosen.result.attrs["baseline"]
    gaps = (
        data[name] for data in chosen.everyone.values() for name in ("failed", "separated") if name in data
    )
    if not baseline or any((count > 0).any() for count in gaps):
        return chosen.main_loss
    if (chosen.view(baseline, {}).notes() != "").any():
        return chosen.main_loss
    return f"{chosen.main_loss}_ratio" if _lines_merge(chosen, WIDE_RANGE) else chosen.main_loss


def lines(chosen: Subset, info: MetricInfo, cells: list[Where]) -> list[Line]:
    """Return a line for each estimator that has the metric, or for each value of its path in `at`."""
    names = [name for name in chosen.names if stores(chosen.everyone[name], info.name)]
    if not names:
        raise InputError(f"no fit has a value of {info.name}. Choose another metric.")
    if lacking := [chosen.view(name, {}).label for name in chosen.names if name not in names]:
        chosen.notes.append(f"There is no {info.label} for {', '.join(lacking)}.")
    if any(has_path(chosen.everyone[name]) and not chosen.wanted(name) for name in names):
        chosen.note_best_point(info)
    picks = [(name, which) for name in names for which in range(len(chosen.wanted(name)) or 1)]
    picks, found = chosen.at_most(picks, len(MANY_LOOKS)), []
    for (name, which), look in zip(picks, chosen.looks([name for name, _ in picks], MANY_LOOKS), strict=True):
        views = [chosen.point(name, cell, info.name, which) for cell in cells]
        found.append(Line(_label(views), look, views))
    return found


def _label(views: list[View]) -> str:
    tags = {tuple(view.path_tags()) for view in views}
    if len(tags) == 1:
        return views[0].title
    return f"{views[0].label}, {next(view for view in views if view.path_tags()).varying_tag()}"


def features(chosen: Subset, info: MetricInfo, drawn: list[Line], coefs: Coefs, most: int) -> list[str]:
    """Return the features whose coefficients to show, by default the first. A metric with one value gets [""]."""
    if not info.dims:
        if coefs is not None:
            raise InputError(f"{info.name} has one value for all coefficients. Leave coefs out.")
        return [""]
    named: dict[int, str] = {}
    for view in (view for line in drawn for view in line.views):
        for coef, name, value in zip(view.coefs, view.text("feature"), view[info.name], strict=True):
            if name and not np.isnan(value):
                named.setdefault(int(coef), str(name))
    if not named:
        raise InputError(f"the cells shown have no {info.name}. Choose others with at.")
    if coefs is None:
        return chosen.first([named[coef] for coef in sorted(named)], most, "coefficients")
    if not listed(coefs) or any(coef not in named for coef in listed(coefs)):
        raise InputError(f"coefs is {coefs!r}. Choose from: {', '.join(map(str, sorted(named)[:20]))}.")
    return [named[coef] for coef in listed(coefs)]


def feature_tags(feature: str) -> list[str]:
    return [f"coefficient of {written(feature)}"] if feature else []
