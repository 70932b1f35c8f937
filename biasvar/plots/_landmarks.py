"""Ridge's bound and exact threshold, on an axis in λ, α or degrees of freedom."""

import numpy as np
from matplotlib.axes import Axes

from biasvar._schema import Array
from biasvar.plots._sheet import Key
from biasvar.plots._style import GREEN, PURPLE
from biasvar.plots._text import axis_label, number
from biasvar.plots._views import View

_LINES = (
    ("lambda_bound", "bound λ = 2/‖θ₀‖²", GREEN, (0, (6, 2))),
    ("lambda_threshold", "exact threshold", PURPLE, (0, (3, 1, 1, 1))),
)


def path_axis(view: View, along: str | None = None) -> tuple[str, Array, str]:
    """The unit, values and label of a path: in `along` where the estimator has that unit, else in its own."""
    if along and along != view.parameter and along in view.data.coords and view.has(along):
        return along, view[along], axis_label(along)
    foreign = view.data.attrs["kind"] == "sklearn"  # its `alpha` need not be ours
    return view.parameter, view.path_values, view.parameter if foreign else axis_label(view.parameter)


def draw_landmarks(ax: Axes, key: Key, view: View, unit: str, alone: bool) -> None:
    """The figure gives their values only if all its panels share them, which `alone` says."""
    if view.data.attrs["kind"] != "ridge" or unit not in ("lam", "alpha", "df"):
        return
    cell, (left, right) = view.at(0), ax.get_xlim()
    if not bound_applies(cell):
        key.notes.append(f"The bound does not apply{'' if alone else ' where it is not drawn'}.")
        return
    for name, label, color, dashes in _LINES:
        lam = float(cell[name])
        alpha, power = lam * float(cell.fact("sigma")) ** 2, cell["singular_values"] ** 2
        df = np.nansum(power / (power + alpha)) if cell.has("singular_values") else np.nan
        place = {"lam": lam, "alpha": alpha, "df": df}[unit]
        words = name.removeprefix("lambda_")
        if np.isinf(lam):
            key.notes.append(
                f"The {words} is infinite{'' if alone else ' in some panels'}: no penalty is worse than OLS."
            )
        elif left <= place <= right:
            value = f"{' = ' if '=' in label else ' λ = '}{number(lam)}" if alone else ""
            key.add(ax.axvline(place, color=color, ls=dashes, lw=0.9, zorder=1, label=label + value))
        elif not np.isnan(lam):
            where = f", λ = {number(lam)}, is off the axis" if alone else " is off the axis in some panels"
            key.notes.append(f"The {words}{where}.")


def bound_applies(cell: View) -> bool:
    return cell.has("lambda_bound")
