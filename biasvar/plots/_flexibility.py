"""Orders fits by their flexibility, whether that comes from a path or from a swept key such as a polynomial's degree.

`tradeoff` draws unlike methods on one axis, each over the trace of its smoother matrix, tr S. `fits`, `pointwise` and
`dartboard` show a few stages of each, from the stiffest fit to the most flexible. A swept key that serves an estimator
as its path is called traced.
"""

from dataclasses import replace

import numpy as np

from biasvar._results.at import path_coordinates
from biasvar.plots._panels import Target, room
from biasvar.plots._scales import is_text
from biasvar.plots._subset import Subset, has_path, stores
from biasvar.plots._view import View, Where

TRACE = "hat_trace"


def on_common_axis(chosen: Subset, scored: list[str], loss: str, most_panels: int) -> list[list[View]]:
    """Return each panel's views for an axis in tr S: at most `most_panels` lists of them.

    There are none if that axis adds nothing, because every curve has a `df` of its own or none has a trace.
    """
    names = [name for name in scored if stores(chosen.everyone[name], TRACE)]
    paths = chosen.free_paths(names, None)
    traced = _traced_keys(chosen, [name for name in names if name not in paths], names, loss)
    with_df = [name for name in paths if _has_own_df(chosen, name)]
    if not names or (not traced and paths and with_df == paths):
        return []
    if left_out := [chosen.view(name, {}).label for name in scored if name not in names]:
        chosen.notes.append(f"Left out, since they have no known smoother matrix: {', '.join(left_out)}.")
    return runs_by_cell(chosen, chosen.at_most(names), traced, loss, most_panels)


def beside_paths(chosen: Subset, names: list[str], loss: str) -> dict[str, str]:
    """Return the traced keys by estimator, if paths stand beside an estimator whose features are swept.

    No axis but tr S can show both.
    """
    paths = chosen.free_paths(names, None)
    if not paths or not all(stores(chosen.everyone[name], TRACE) for name in names):
        return {}
    traced = _traced_keys(chosen, [name for name in names if name not in paths], names, loss)
    return traced if any("features" in key.split(".") for key in traced.values()) else {}


def runs_by_cell(
    chosen: Subset, names: list[str], traced: dict[str, str], loss: str, most: int
) -> list[list[View]]:
    """Return each estimator's view along its path or traced key, for up to `most` cells of the remaining sweep."""
    paths, keys = chosen.free_paths(names, None), frozenset(traced.values())

    def run(name: str, cell: Where) -> View:
        if own := traced.get(name):
            others = {key: level for key, level in cell.items() if key != own}
            return replace(chosen.across(name, others, own, loss), idle=keys - {own})
        return replace(
            chosen.view(name, cell) if name in paths else chosen.point(name, cell, loss), idle=keys
        )

    # A traced key changes only the estimators that run along it, so the others may stand at any of its levels.
    for key in keys:
        chosen.positions[key] = chosen.positions[key][:1]
    return [[run(name, cell) for name in names] for cell in chosen.cells(most)]


def _has_own_df(chosen: Subset, name: str) -> bool:
    data = chosen.everyone[name]
    return has_path(data) and "df" in path_coordinates(data) and bool(data["df"].notnull().any())


def _traced_keys(chosen: Subset, single: list[str], names: list[str], loss: str) -> dict[str, str]:
    """Return the traced key of each estimator in `single`, which have no free path, if it has one.

    Such a key must change no other estimator, and leave the problem as it is.
    """
    own_truth = "theta0" not in chosen.problem
    keys = [
        key
        for key, levels in chosen.levels.items()
        if len(levels) > 1 and key not in chosen.at and not isinstance(levels[0], str)
        if key.startswith("estimators.") or (key.startswith("features.") and own_truth)
    ]
    traced: dict[str, str] = {}
    for key in sorted(keys, key=lambda key: -len(chosen.levels[key])):
        changed = [name for name in names if _changes(chosen, name, key, loss)]
        if all(name in single and name not in traced for name in changed):
            traced |= dict.fromkeys(changed, key)
    return traced


def _changes(chosen: Subset, name: str, key: str, loss: str) -> bool:
    """Return whether the estimator's loss depends on the swept key."""
    values = chosen.everyone[name][loss].transpose(key, ...).values
    return not np.allclose(values, values[:1], rtol=1e-9, atol=0, equal_nan=True)


def stages(chosen: Subset, names: list[str], target: Target) -> list[View]:
    """Return the single fits to show side by side.

    They are those in `at`. Without any, a long path or a long sweep gives its two ends and its best. If those are too
    many, each estimator gives only its best, or along n its smallest sample.
    """
    most, loss, names = room(target, 9, 4), chosen.main_loss, chosen.at_most(names, 12)
    key, cells = chosen.longest_key(), most // (3 * len(names))
    pathless = not any(has_path(chosen.everyone[name]) for name in names)
    if traced := beside_paths(chosen, names, loss):
        runs = [run for group in runs_by_cell(chosen, names, traced, loss, cells) for run in group]
    elif pathless and key and len(chosen.levels[key]) > 4 and not isinstance(chosen.levels[key][0], str):
        runs = [chosen.across(name, cell, key, loss) for cell in chosen.cells(cells, key) for name in names]
    else:
        names = sorted(
            names, key=lambda name: not has_path(chosen.everyone[name])
        )  # so that a path fills a row
        middle = {key: kept[len(kept) // 2] for key, kept in chosen.positions.items()}
        each_cell = sum(len(_along_path(chosen, chosen.view(name, middle))) for name in names)
        runs = [chosen.view(name, cell) for cell in chosen.cells(most // max(each_cell, 1)) for name in names]
    views = [view for run in runs for view in _along_path(chosen, run)]
    if len(views) <= room(target, 12, 4) or len(views) == len(runs) or any(map(chosen.asked, runs)):
        return views
    if all(run.along == "design.n" for run in runs):  # the largest is always best, and shows least
        return [run.at(int(np.argmin(run["design.n"]))) for run in runs]
    chosen.note_best_point(chosen.metrics[loss])
    return [run.best(loss) for run in runs]


def _along_path(chosen: Subset, view: View) -> list[View]:
    """Return the view at the points that were asked for, or else at its two ends and its best."""
    if not view.along:
        return [view]
    return [view.at(point) for point in chosen.asked(view) or _ends_and_best(view)]


def _ends_and_best(view: View) -> list[int]:
    """Return the positions of the stiffest, the best and the most flexible fit.

    If the best is at an end, the middle one takes its place.
    """
    points = view.points
    if len(points) <= 3:
        return points.tolist()
    if not is_text(values := view.axis()[1]):
        points = points[np.argsort(values[points])]
    _, variance_name = view.info(view.main_loss).parts
    variance = view.guide(variance_name)[points]
    points = points[::-1] if variance[0] > variance[-1] else points
    best = int(np.argmax(points == view.best_step(view.main_loss)))
    return points[[0, best if 0 < best < len(points) - 1 else len(points) // 2, -1]].tolist()
