"""Orders fits by their flexibility, whether that comes from a path or from a swept key such as a polynomial's degree.

`tradeoff` draws unlike methods on one axis, each over the trace of its smoother matrix, tr S. `fits`, `pointwise` and
`dartboard` show a few stages of each, from the stiffest fit to the most flexible. A swept key that serves an estimator
as its path is called traced.
"""

from dataclasses import replace

import numpy as np
import xarray as xr

from biasvar._results.at import path_coordinates
from biasvar.plots import _scales as scales
from biasvar.plots._panels import Target, room
from biasvar.plots._picks import Pick, along_key, in_cell, single_fit
from biasvar.plots._subset import Subset, has_path, stores

TRACE = "hat_trace"


def on_common_axis(chosen: Subset, scored: list[str], loss: str, most_panels: int) -> list[list[Pick]]:
    """Return each panel's picks for an axis in tr S: at most `most_panels` lists of them.

    There are none if that axis adds nothing, because every curve has a `df` of its own or none has a trace.
    """
    names = [name for name in scored if stores(chosen.everyone[name], TRACE)]
    paths, traced = chosen.free_paths(names), _traced_keys(chosen, names, loss)
    if not names or (not traced and paths and all(_has_own_df(chosen.everyone[name]) for name in paths)):
        return []
    if left_out := [chosen.label(name) for name in scored if name not in names]:
        chosen.notes.append(f"Left out, since they have no known smoother matrix: {', '.join(left_out)}.")
    return _series_by_cell(chosen, chosen.at_most(names), traced, loss, most_panels)


def beside_paths(chosen: Subset, names: list[str], loss: str) -> dict[str, str]:
    """Return the traced keys by estimator, if paths stand beside an estimator whose features are swept.

    No axis but tr S can show both.
    """
    if not chosen.free_paths(names) or not all(stores(chosen.everyone[name], TRACE) for name in names):
        return {}
    traced = _traced_keys(chosen, names, loss)
    return traced if any("features" in key.split(".") for key in traced.values()) else {}


def _series_by_cell(
    chosen: Subset, names: list[str], traced: dict[str, str], loss: str, most: int
) -> list[list[Pick]]:
    """Return each estimator along its path or traced key, for up to `most` cells of the remaining sweep."""
    paths, keys = chosen.free_paths(names), frozenset(traced.values())

    def series(name: str, cell: int) -> Pick:
        if own := traced.get(name):
            return replace(along_key(chosen, name, cell, own, loss), idle=keys - {own})
        pick = in_cell(chosen, name, cell) if name in paths else single_fit(chosen, name, cell, loss)
        return replace(pick, idle=keys)

    # A traced key changes only the estimators that run along it, so the others may stand at any of its levels.
    for key in keys:
        chosen.positions[key] = chosen.positions[key][:1]
    return [[series(name, cell) for name in names] for cell in chosen.cells(most)]


def _has_own_df(data: xr.Dataset) -> bool:
    return "df" in path_coordinates(data) and bool(data["df"].notnull().any())


def _traced_keys(chosen: Subset, names: list[str], loss: str) -> dict[str, str]:
    """Return the traced key of each of these estimators that has one.

    Such a key leaves the problem as it is, and changes only estimators that have no free path.
    """
    own_truth, paths = "theta0" not in chosen.problem, chosen.free_paths(names)
    keys = [
        key
        for key, levels in chosen.levels.items()
        if len(levels) > 1 and key not in chosen.at and chosen.is_numeric(key)
        if key.startswith("estimators.") or (key.startswith("features.") and own_truth)
    ]
    traced: dict[str, str] = {}
    for key in sorted(keys, key=lambda key: -len(chosen.levels[key])):
        changed = [name for name in names if _depends_on(chosen.everyone[name][loss], key)]
        if not any(name in paths or name in traced for name in changed):
            traced |= dict.fromkeys(changed, key)
    return traced


def _depends_on(loss: xr.DataArray, key: str) -> bool:
    values = loss.transpose(key, ...).values
    return not np.allclose(values, values[:1], rtol=1e-9, atol=0, equal_nan=True)


def stages(chosen: Subset, names: list[str], target: Target) -> list[Pick]:
    """Return the single fits to show side by side.

    They are those in `at`. Without any, a long path or a long sweep gives its two ends and its best. If those are too
    many, each estimator gives only its best, or along n its smallest sample.
    """
    most, loss, names = room(target, 9, 4), chosen.main_loss, chosen.at_most(names, 12)
    key, cells = chosen.longest_key(), most // (3 * len(names))
    pathless = not any(has_path(chosen.everyone[name]) for name in names)
    if traced := beside_paths(chosen, names, loss):
        series = [pick for group in _series_by_cell(chosen, names, traced, loss, cells) for pick in group]
    elif pathless and key and len(chosen.levels[key]) > 4 and chosen.is_numeric(key):
        series = [
            along_key(chosen, name, cell, key, loss) for cell in chosen.cells(cells, key) for name in names
        ]
    else:
        # Paths come first, so that each fills a row.
        names = sorted(names, key=lambda name: not has_path(chosen.everyone[name]))
        middle = chosen.cell_at({key: kept[len(kept) // 2] for key, kept in chosen.positions.items()})
        each_cell = sum(len(_stages_of(in_cell(chosen, name, middle))) for name in names)
        series = [in_cell(chosen, name, cell) for cell in chosen.cells(most // each_cell) for name in names]
    fits = [fit for pick in series for fit in _stages_of(pick)]
    if len(fits) <= room(target, 12, 4) or len(fits) == len(series) or any(pick.asked() for pick in series):
        return fits
    if all(pick.along == "design.n" for pick in series):  # the largest is always best, and shows least
        return [pick.at(int(np.argmin(pick["design.n"]))) for pick in series]
    chosen.note_best_point(loss)
    return [pick.best(loss) for pick in series]


def _stages_of(pick: Pick) -> list[Pick]:
    """Return the fits that were asked for, or else the stiffest, the best and the most flexible.

    If the best is at an end, the middle one takes its place.
    """
    steps, loss = pick.asked() or pick.steps, pick.chosen.metrics[pick.chosen.main_loss]
    if len(steps) > 3 and not pick.asked():
        if not scales.is_text(values := pick.axis()[1]):
            steps = np.argsort(values).tolist()
        variance = pick.costs(loss.parts[1])
        if variance[steps[0]] > variance[steps[-1]]:
            steps.reverse()
        best = pick.best_step(loss.name)
        steps = [steps[0], best if best in steps[1:-1] else steps[len(steps) // 2], steps[-1]]
    return [pick.at(step) for step in steps]
