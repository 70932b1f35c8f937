"""Bring the result of an earlier release to the present form, so that no reader has to know of them.

`load` applies this. Release 1.1 did not record its main loss. Release 1.0 also left unsaid which metrics and checks
it had, and some of what those found.
"""

import json
import re
from dataclasses import asdict
from functools import partial

import numpy as np
import xarray as xr

from biasvar._results.variables import QUANTILES, CheckInfo, MetricInfo, Tails

_CHECKS = (
    CheckInfo(name="bias", label="mean", sensitivity="a mean off by {:.2g} sd"),
    CheckInfo(name="covariance", label="covariance", sensitivity="a variance off by {:.1%}"),
    CheckInfo(name="pred_error", label="prediction error", sensitivity="a prediction loss off by {:.2g} sd"),
    CheckInfo(name="bound", label="bound", identifies=False),
)
_OBSTACLE = "the bound does not apply: "
# A further clause would be a caveat, which no number of replicates removes.
_MERELY_SHORT = re.compile(r"too few replicates to tell: .*; could see [^;]*")


def migrated(result: xr.DataTree) -> xr.DataTree:
    """Return a result of any release in the present form. Nothing that it held is changed."""
    if "main_loss" in result.attrs:
        return result
    result = result.copy() if "metrics" in result.attrs else _described(result)
    result.attrs["main_loss"] = "pred_error"
    return result


def printed_answer(result: xr.DataTree) -> str:
    """Return the answer of `assess` as it was printed, without its title. That is all that release 1.0 stored of it."""
    return str(result.attrs.get("assessment", "")).removeprefix(result.attrs["title"]).lstrip()


def _described(result: xr.DataTree) -> xr.DataTree:
    """Return a copy of a result of release 1.0 that says what later ones do. Nothing that it held is changed."""
    result = result.copy()
    groups = result["estimators"].children
    metrics = [asdict(info) for info in _metrics() if any(info.name in group for group in groups.values())]
    result.attrs |= {
        "metrics": json.dumps(metrics),
        "checks": json.dumps(list(map(asdict, _CHECKS))),
        "warnings": "[]",
    }
    details = result.children["checks"].to_dataset()["detail"]
    short = [bool(_MERELY_SHORT.fullmatch(detail)) for detail in details.values]
    result["checks"].attrs |= {"settling_replicates": 0, "settling_subsample": 0}  # 0 is for unknown
    result["checks/wants_replicates"] = xr.Variable(details.dims, np.array(short, np.int8))
    for name, group in groups.items():
        if "lambda_bound" in group:
            group.update(_bound_findings(result, name))
    return result


def _metrics() -> list[MetricInfo]:
    """Return the description of every metric that release 1.0 could store."""
    metric = partial(MetricInfo, tails=Tails.SQUARES, note="note", standard=True)
    losses = [
        metric(
            name="mse",
            label="coefficient error",
            best="least",
            parts=("bias2", "variance"),
            square_of="coefficients",
            formula="‖θ̂ − θ₀‖²",
            definition="the mean squared distance from the true coefficients",
        ),
        metric(
            name="pred_error",
            label="prediction error",
            best="least",
            parts=("pred_bias2", "pred_variance"),
            square_of="predictions",
            includes_noise=True,
            definition="bias² plus variance plus the noise variance",
        ),
    ]
    found = []
    for loss in losses:
        part = partial(metric, best="least", square_of=loss.square_of)
        found += [
            part(name=loss.parts[0], label=f"bias² of the {loss.square_of}", tails=Tails.ESTIMATES),
            part(name=loss.parts[1], label=f"variance of the {loss.square_of}"),
            loss,
        ]

    def difference(loss: MetricInfo, role: str, rival: str) -> MetricInfo:
        return metric(
            name=f"{loss.name}_{role}",
            label=f"{loss.label} less that of {rival}",
            note=f"note_{role}",
            in_tables=role == "diff",
            compares=loss.name,
            accompanies=loss.name,
            square_of=loss.square_of,
        )

    def quantile(loss: MetricInfo, level: str) -> MetricInfo:
        words = "median" if level == "median" else f"{QUANTILES[level]:.0%} quantile"
        return metric(
            name=f"{loss.name}_{level}",
            label=f"{words} of the {loss.label}",
            tails=Tails.BOUNDED,
            note="",
            best="least",
            accompanies=loss.name,
        )

    return [
        *found,
        metric(name="train_error", label="training error", tails=Tails.NOISE, square_of="predictions"),
        metric(name="norm2", label="‖θ̂‖²", square_of="coefficients"),
        *(difference(loss, "diff", "the baseline") for loss in losses),
        *(quantile(loss, level) for loss in losses for level in QUANTILES),
        metric(name="bias", label="bias", dims=("coef",), tails=Tails.ESTIMATES),
        metric(name="coef_variance", label="variance", dims=("coef",), best="least"),
        metric(name="covariance", label="covariance", dims=("coef", "coef2"), in_tables=False),
        *(difference(loss, "vs_ols", "OLS") for loss in losses),
        metric(name="ridge_distance2", label="squared distance from ridge", in_tables=False),
    ]


def _bound_findings(result: xr.DataTree, name: str) -> dict[str, xr.Variable]:
    """Return what the check of ridge's bound found, which release 1.0 kept only in its wording."""
    checks, data = (
        result.children["checks"].to_dataset(),
        result.children["estimators"].children[name].to_dataset(),
    )
    used, cells = data["used"].variable, data["lambda_bound"].variable
    better, obstacle = (
        np.zeros((cells.size, used.size // cells.size), np.int8),
        np.full(cells.size, "", object),
    )
    rows = (checks["estimator"].values == name) & (checks["check"].values == "bound")
    for cell, point, detail in zip(
        *(checks[key].values[rows] for key in ("cell", "point", "detail")), strict=True
    ):
        better[cell, point] = "is measurably better" in detail
        if detail.startswith(_OBSTACLE):
            obstacle[cell] = detail.removeprefix(_OBSTACLE)
    return {
        "measurably_better": xr.Variable(used.dims, better.reshape(used.shape)),
        "bound_obstacle": xr.Variable(cells.dims, obstacle.reshape(cells.shape)),
    }
