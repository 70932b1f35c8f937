"""The run's warnings, and what there is to say of each estimator."""

import json

import numpy as np
import xarray as xr

from biasvar._results import catalogue
from biasvar._results import estimates as rounding_gaps
from biasvar._results.estimates import Estimates
from biasvar._results.findings import ridge_lines
from biasvar._results.labels import Label, Labels
from biasvar._results.parts import cells, config, estimators, group, swept
from biasvar._results.variables import HEAVY_TAILS, INFINITE_MEAN

_UNRELIABLE = {
    INFINITE_MEAN: "the average never converges",
    HEAVY_TAILS: "the average and its error are unreliable",
}


def warnings(result: xr.DataTree, labels: Labels) -> list[Label]:
    """Under the labels of their estimators and cells, where the result says which those are."""
    sources, levels, found = json.loads(result.attrs.get("warning_sources", "{}")), list(cells(result)), []
    everyone = estimators(result)
    for message in json.loads(result.attrs["warnings"]):
        source = sources.get(message)
        if not source or source["estimator"] not in everyone:  # such as one about the noise
            found.append(Label.of(message))
            continue
        name, count = source["estimator"], source["cells"]
        if source["kind"] == "failed" and not np.nansum(everyone[name]["used"].values):
            continue  # the verdict leads with that
        cell = labels.cell(levels[source["first_cell"]])
        where = Label.of(f" (in {count:,} cells, first at " if count > 1 else " (at ", cell, ")")
        found.append(Label.of(labels.estimator(name), ": ", source["text"], where if cell else ""))
    return found


def remarks(result: xr.DataTree, labels: Labels) -> list[tuple[Label, list[Label]]]:
    """Each estimator of which there is something to say, and its remarks."""
    found, is_sweep = [], bool(swept(result))
    for name, data in estimators(result).items():
        lines = [] if is_sweep else [*ridge_lines(result, labels, name), *_settings(data, labels)]
        if lines := lines + list(map(Label.of, _caveats(result, name, data))):
            found.append((labels.estimator(name), lines))
    return found


def _settings(data: xr.Dataset, labels: Labels) -> list[Label]:
    """Those that were worked out from the design, or chosen from the data."""
    lines = []
    if "safe_step_size" in data:
        step, safe = float(data["step_size"]), float(data["safe_step_size"])
        lines.append(Label.of(f"step size {step:.6g}; the safe threshold is {safe:.6g}"))
    for key in ("alpha", "degree"):
        if f"sample_{key}" in data:
            low, median, high = np.nanquantile(
                data[f"sample_{key}"].values, [0.05, 0.5, 0.95], method="nearest"
            )
            spread = f": median {median:.3g}, 90% within {low:.3g} to {high:.3g}"
            if "edge_low" in data:
                spread += f"; on the grid's edge in {float(data['edge_low'] + data['edge_high']):.1%}"
            lines.append("chosen " + labels.path(key) + spread)
    return lines


def _caveats(result: xr.DataTree, name: str, data: xr.Dataset) -> list[str]:
    lines = []
    # Where every fit failed, the verdict has led with that.
    if (failed := np.nansum(data["failed"].values)) and np.nansum(data["used"].values):
        first = next(text for text in np.ravel(data["first_error"].values) if text)
        lines.append(f"{failed:,.0f} failed fits; the first: {first}")
    loss = Estimates.of(data, catalogue.metrics(result)[catalogue.main_loss(result)])
    total = np.isfinite(loss.used).sum()
    for note, meaning in _UNRELIABLE.items():
        if count := int(np.sum(loss.note == note)):
            where = f" at {count} of {total} points" if total > 1 else ""
            lines.append(f"{note}{where}: {meaning}; use the medians in summary.csv")
    gaps = rounding_gaps.RoundingGaps(result, name)
    if any(gaps.of(Estimates.of(data, info)).any() for info in catalogue.losses(result).values()):
        lines.append(f"where summary.csv notes {rounding_gaps.NOTE}, {rounding_gaps.MEANING}")
    return lines


def precision(result: xr.DataTree, labels: Labels) -> Label:
    """Empty unless the run was to stop at a precision."""
    if "precision" not in config(result):
        return Label()
    reached = group(result, "problem")["precision_reached"].values.ravel()
    capped = [
        labels.cell(cell) or Label.of("the only cell")
        for cell, met in zip(cells(result), reached, strict=True)
        if not met
    ]
    if not capped:
        return Label.of("Precision reached in every cell.")
    return "Precision not reached before the cap in: " + Label.join(capped, "; ")
