"""The answer in plain words."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from biasvar._assess.collinearity import exact_groups, inflated
from biasvar._assess.fit import TableFit
from biasvar._assess.gains import LEVEL, NEGLIGIBLE, Gain, best_point, gain
from biasvar._reading.findings import Outcome, check_lines
from biasvar._reading.parts import cells, config, estimators
from biasvar._tables import Table

WIDTH = 100
LISTED = 30
FEW_SPARE_ROWS = 10
CHOLESKY_CONDITION = 1e10  # past this, scikit-learn's default solver loses the fit's digits

_LOSSES = {"mse": "Coefficients", "pred_error": "Prediction"}
_TRUTHS = {
    "ols": "the least-squares fit",
    "evidence": "the evidence fit, a ridge fit shrunk as the data suggest",
}


def answer(result: xr.DataTree, table: Table, fit: TableFit, source: str) -> str:
    found = estimators(result)
    scenarios = [(cell, {name: data.sel(cell) for name, data in found.items()}) for cell in cells(result)]
    label = found["validation"].attrs["label"]
    lines = [result.attrs["title"], "", *_failures(result), f"With {label}, against least squares:"]
    for loss, words in _LOSSES.items():
        achieved = [gain(data["validation"], data["ols"], loss) for _, data in scenarios]
        lines += _item(f"{words}: {verdict(achieved)}.")
    for cell, data in scenarios:
        lines += ["", *_scenario(cell, data)]
    lines += ["", *_wrapped(_key(result)), "", *_recipe(fit, label), "", f"The data, from {source}:"]
    for remark in _account(table, fit):
        lines += _item(remark)
    return "\n".join(lines)


def verdict(achieved: list[Gain]) -> str:
    """Ridge helps only if it does so whichever of the truths holds."""
    signs = {each.sign for each in achieved}
    estimates = sorted(each.estimate for each in achieved)
    span = " to ".join(
        dict.fromkeys(_change(each, _decimals(each)) for each in (estimates[0], estimates[-1]))
    )
    if any(math.isnan(each.low) and abs(each.estimate) >= NEGLIGIBLE for each in achieved):
        return f"unsettled, because a few simulated data sets dominate the average ({span} error)"
    if signs == {1}:
        return f"ridge helps, with {span} error"
    if signs == {-1}:
        return f"ridge hurts, with {span} error"
    if 1 in signs:
        return f"it depends on the truth, from {span} error"
    return f"no measurable gain ({span} error)"


def _decimals(share: float) -> int:
    return 0 if 0.02 <= abs(share) and not 0.99 < share <= 1 else 1


def _change(share: float, decimals: int) -> str:
    if 1 - share >= 10:
        return f"{1 - share:.3g} times the"
    size = f"{abs(share):.{decimals}%}"
    if float(size[:-1]) == 0:
        return "the same"
    return "over 99.9% less" if share > 0.999 else f"{size} {'less' if share > 0 else 'more'}"


def _signed(share: float) -> str:
    return f"{round(-100 * share, 1) + 0:+.1f}"


def _with_interval(each: Gain) -> str:
    interval = "heavy tails" if math.isnan(each.low) else f"{_signed(each.high)} to {_signed(each.low)}"
    return f"{_signed(each.estimate):>6}% ({interval})"


def _scenario(cell: dict[str, Any], data: dict[str, xr.Dataset]) -> list[str]:
    best = {loss: best_point(data["ridge"], loss) for loss in _LOSSES}
    rows = [["change in error", *(f" {words.lower()}" for words in _LOSSES.values())]]
    rows.append(
        ["promised: the best α", *(_with_interval(gain(best[loss], data["ols"], loss)) for loss in best)]
    )
    rows += [
        [
            f"achieved: {own.attrs['label']}",
            *(_with_interval(gain(own, data["ols"], loss)) for loss in _LOSSES),
        ]
        for own in data.values()
        if own.attrs["kind"] == "tuned_ridge"
    ]
    rows.append(["the best α is", *(f" {float(point['alpha']):.3g}" for point in best.values())])
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    noise = f", and σ = {cell['noise.sigma']:.3g}" if "noise.sigma" in cell else ""
    return [
        f"If the truth is {_TRUTHS[cell['truth.fit']]}{noise}:",
        *(f"  {name:{first}}   {left:{second}}   {right}" for name, left, right in rows),
    ]


def _failures(result: xr.DataTree) -> list[str]:
    if not (failed := check_lines(result, "fail", 3)):
        return []
    warning = "Do not rely on these numbers: the simulation disagrees with exact theory."
    return [warning, *(line for text in failed for line in _item(text)), ""]


def _key(result: xr.DataTree) -> str:
    return (
        f"Negative is better. The truth is unknown, so each fit stands in for it in turn, with "
        f"{config(result)['replicates']:,} sets of new Gaussian noise on your rows. The best α takes knowing the "
        f"truth; the others choose α from each data set, as you must. Intervals are {LEVEL:.0%} and cover "
        f"simulation error only. A change under {NEGLIGIBLE:.0%}, or whose interval includes 0, is not counted "
        "as measurable. Prediction is of a new response at your rows' inputs, noise included. "
        f"Checks of the simulation against exact theory: {Outcome.of(result).verdict}."
    )


def _recipe(fit: TableFit, label: str) -> list[str]:
    s = fit.singular_values
    weakest = s[-1] if len(s) == min(len(fit.names), fit.rows) else 0.0
    fragile = (s[0] ** 2 + fit.alpha) / (weakest**2 + fit.alpha) > CHOLESKY_CONDITION
    solver = ', solver="svd"' if fragile else ""
    end = ""
    if fit.alpha == fit.candidates[0]:
        end = ", the least that was tried, which is in effect least squares"
    elif fit.alpha == fit.candidates[-1]:
        end = ", the most that was tried, which in effect predicts the mean"
    return [
        *_wrapped(f"On your own response, {label} is {fit.alpha:g}{end}. In scikit-learn:"),
        "",
        "    from sklearn.linear_model import Ridge",
        "    from sklearn.pipeline import make_pipeline",
        "    from sklearn.preprocessing import StandardScaler",
        f"    model = make_pipeline(StandardScaler(), Ridge(alpha={fit.alpha:g}{solver}))",
        "",
        *_wrapped(
            "Each input is centred and divided by its standard deviation (divisor n); α and the coefficients' "
            "error are on that scale. The response is not scaled, and the intercept is not penalised."
        ),
    ]


def _account(table: Table, fit: TableFit) -> list[str]:
    dropped = f", after dropping {table.dropped_rows:,} with missing values" if table.dropped_rows else ""
    remarks = [f"Rows: {fit.rows:,}{dropped}.", f"Inputs ({len(fit.names):,}): {_listing(fit.names)}."]
    by_reason: dict[str, list[str]] = {"constant": list(fit.constant)} if fit.constant else {}
    for name, reason in table.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    remarks += [f"Left out: {', '.join(names)} ({reason})." for reason, names in by_reason.items()]
    return remarks + _collinearity(fit) + [_noise(fit)]


def _collinearity(fit: TableFit) -> list[str]:
    undetermined = (
        "The data cannot tell their coefficients apart, so least squares means the solution of least norm, "
        "and the coefficients' error leaves out what the data cannot determine."
    )
    if not fit.spare_rows and len(fit.names) >= fit.rows:
        return [f"Collinear: the inputs as a whole, since there are no more rows than inputs. {undetermined}"]
    groups = exact_groups(fit)
    remarks = [f"Exactly collinear: {'; '.join(map(', '.join, groups))}. {undetermined}"] if groups else []
    exact = {name for group in groups for name in group}
    near = [
        f"{name} ({np.format_float_positional(factor, 3, fractional=False, trim='-') if factor < 1e6 else format(factor, '.2g')})"
        for name, factor in inflated(fit).items()
        if name not in exact
    ]
    return remarks + (
        [f"Nearly collinear, with variance inflation factors: {_listing(near)}."] if near else []
    )


def _noise(fit: TableFit) -> str:
    if not fit.spare_rows:
        return (
            "Noise: unknown, since least squares fits these rows exactly. The two values of σ above are the "
            "evidence's estimate, which can be far too low, and the cross-validation error, which tends to be "
            "too high. At new inputs, prediction errors can be much larger than at your rows'."
        )
    rough = " That is few, so σ and every figure above are rough." if fit.spare_rows < FEW_SPARE_ROWS else ""
    return (
        f"Noise: σ = {fit.sigmas[0]:.4g}, from the residuals of least squares, with {fit.spare_rows:,} "
        f"degree(s) of freedom.{rough}"
    )


def _listing(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:LISTED]) + (f" and {len(every) - LISTED:,} more" if len(every) > LISTED else "")


def _wrapped(text: str, first: str = "", others: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=first,
        subsequent_indent=others,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _item(text: str) -> list[str]:
    return _wrapped(text, "  ", "    ")
