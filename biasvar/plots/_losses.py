"""The figure `losses`, which shows the distribution of the loss over the replicates."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.at import At
from biasvar._results.variables import QUANTILES
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._marks import note_failures
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import UNRELIABLE, Pick, single_fits
from biasvar.plots._styles import BLACK, BLUE, SKY, VERMILION
from biasvar.plots._subset import Names, Subset, spread, stores


def losses(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: str | None = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw a row for each estimator and cell, with the stored losses' histogram, their quantiles and the mean.

    `metric` may be any whose replicates are stored. A path stands at the values in `at`, else at its best. Of a long
    sweep, cells with heavy tails come first.
    """
    chosen = Subset(result, estimators, at)
    scalars = [name for name, info in chosen.metrics.items() if not info.dims]
    loss = chosen.metric(metric or chosen.main_loss, scalars).name
    stored = [
        name for name in chosen.metrics if any(f"sample_{name}" in data for data in chosen.everyone.values())
    ]
    if stored and loss not in stored:
        raise InputError(
            f"losses needs a metric whose replicates are stored. Choose from: {', '.join(stored)}."
        )
    need = "losses needs the losses of ten or more stored replicates. Raise replicates or store.samples."
    rows = room(ax, 12, 6)
    names = chosen.at_most(chosen.having(lambda data: _keeps(data, loss), need), 12)
    cells = _cells(chosen, names, loss, rows)
    picks = [pick for cell in cells for name in names for pick in single_fits(chosen, name, cell, loss)]
    picks = [pick for pick in picks if pick.has(f"sample_{loss}") and _any_finite(pick[f"sample_{loss}"])]
    if not picks:
        raise InputError(
            f"losses needs a fit that did not fail, and has a finite {loss}. Choose another metric."
        )
    shared = [tag for tag in picks[0].tags() if len(picks) > 1 and all(tag in pick.tags() for pick in picks)]
    panel = Panel(shared, partial(_draw, picks, shared, loss))
    return draw_panels(chosen, [panel], ax, height=0.8 + 0.32 * len(picks), inches=5.5)


def suits(chosen: Subset) -> bool:
    """Return whether quantiles of the loss are stored, as they are where theory does not vouch for the tails.

    Over a sweep, some mean must also be unreliable, since the cells' scales otherwise hide the shapes.
    """
    if chosen.levels and not _untrusted(chosen, chosen.names, chosen.main_loss).any():
        return False
    median = catalogue.median(chosen.result, chosen.main_loss)
    if median is None:
        return False
    names = chosen.having(lambda data: _keeps(data, median.accompanies) and median.name in data)
    return any(_any_finite(chosen.everyone[name][f"sample_{median.accompanies}"].values) for name in names)


def _any_finite(values: Array) -> bool:
    """Return whether any value is finite. Under noise without a variance, every prediction error is infinite."""
    return bool(np.isfinite(values).any())


def _keeps(data: xr.Dataset, loss: str) -> bool:
    return stores(data, f"sample_{loss}") and data.sizes["sample"] >= 10


def _untrusted(chosen: Subset, names: list[str], loss: str) -> Array:
    """Return for each cell whether any of these estimators' means is unreliable or infinite there."""
    return np.any([(chosen.estimates(name, loss).note != "").any(axis=1) for name in names], axis=0)


def _cells(chosen: Subset, names: list[str], loss: str, rows: int) -> list[int]:
    """Return the cells that fit into that many rows. Up to half go first to cells whose mean is not to be trusted."""
    cells, most = chosen.cells(), max(rows // len(names), 1)
    if len(cells) <= most or chosen.levels.keys() <= chosen.at.keys():
        return cells
    flags = _untrusted(chosen, names, loss)[cells]
    wild, tame = np.flatnonzero(flags).tolist(), np.flatnonzero(~flags).tolist()
    kept = spread(wild, max((most + 1) // 2, most - len(tame))) if wild else []
    kept += spread(tame, most - len(kept)) if len(kept) < most else []
    chosen.notes.append(f"Showing {len(kept)} of {len(cells):,} cells of the sweep.")
    return [cells[at] for at in sorted(kept)]


def _draw(picks: list[Pick], shared: list[str], loss: str, ax: Axes, legend: LegendEntries) -> None:
    samples = [scales.finite(pick[f"sample_{loss}"]) for pick in picks]
    everything = np.concatenate(samples)
    in_logs = everything.min() > 0 and everything.max() > 8 * everything.min()
    if in_logs:
        scales.logarithmic(ax.xaxis)
    labels = []
    for row, (pick, values) in enumerate(zip(picks, samples, strict=True)):
        _draw_histogram(ax, legend, row, values, in_logs)
        _draw_summaries(ax, legend, row, pick, values, loss)
        words = ", ".join(tag for tag in pick.tags() if tag not in shared)
        labels.append(f"{words}\n({note})".strip() if (note := pick.tails(loss)) else words)
        note_failures(legend, pick, loss)
    scales.named(ax.yaxis, labels, 2.2)
    info = picks[0].chosen.metrics[loss]
    ax.set(ylim=(len(picks) - 0.65, -0.85), xlabel=f"{info.formula or info.label} of one fit")


def _draw_histogram(ax: Axes, legend: LegendEntries, row: int, values: Array, in_logs: bool) -> None:
    places = np.log(values) if in_logs else values
    if np.ptp(places) > 1e-9 * np.abs(places).max():
        counts, edges = np.histogram(places, bins=int(np.clip(np.sqrt(len(values)), 5, 40)))
        # A lone loss in the tail is the point of this figure, so it stays visible.
        heights = np.where(counts > 0, np.maximum(0.7 * counts / counts.max(), 0.05), 0)
        edges = np.exp(edges) if in_logs else edges
        shape = ax.stairs(
            row - heights, edges, baseline=row, fill=True, color=SKY, alpha=0.6, label="histogram"
        )
        shape.sticky_edges.x.clear()
        legend.name("histogram", shape)


def _draw_summaries(ax: Axes, legend: LegendEntries, row: int, pick: Pick, values: Array, loss: str) -> None:
    """Draw a row's quantiles, and its simulated and exact mean."""
    stored = np.array([pick[f"{loss}_{name}"] for name in QUANTILES])
    low, first, median, third, high = (
        stored if np.isfinite(stored).all() else np.quantile(values, list(QUANTILES.values()))
    )
    level = [row, row]
    legend.add(*ax.plot([low, high], level, color=BLUE, lw=0.9, solid_capstyle="butt", label="5% to 95%"))
    legend.add(*ax.plot([first, third], level, color=BLUE, lw=3, solid_capstyle="butt", label="quartiles"))
    legend.add(*ax.plot(median, row, "|", color=BLACK, ms=8, mew=1.2, label="median"))
    mean = pick.estimates(loss)
    if np.isfinite(mean.estimate):
        style: dict[str, Any] = {"color": VERMILION, "mfc": "white" if mean.heavy else VERMILION, "ms": 4}
        legend.add(*ax.plot(mean.estimate, row, "D", label=UNRELIABLE if mean.heavy else "mean", **style))
    if np.isfinite(mean.exact):
        legend.add(*ax.plot(mean.exact, row, "x", color=BLACK, ms=3.5, label="exact mean"))
