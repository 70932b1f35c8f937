"""What the summary says below its table: the metrics that the study asks for, remarks on estimators, and warnings."""

import json
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from biasvar._report.summary.losses import BEST
from biasvar._results import catalogue, intervals
from biasvar._results.document import Content, Passage, TextTable
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Labels
from biasvar._results.parts import cells, config, estimators, group, other_ols, setting, swept
from biasvar._results.ranking import NOT_COMPARABLE, Ranking, best_points, is_ranked, rankings
from biasvar._results.rounding import MEANING as ROUNDING_MEANING
from biasvar._results.rounding import NOTE as ROUNDING
from biasvar._results.rounding import RoundingGaps
from biasvar._results.variables import HEAVY_TAILS, INFINITE_MEAN, MetricInfo
from biasvar._results.verdicts import FAILED_CHECK
from biasvar._text.label import Label, Words, full_list, with_aside
from biasvar._text.numbers import ABSENT, Rounded, counted

SHOWN = 6  # cells in one line
# Some kinds of estimator record these whether or not the study asks for them.
AUTOMATIC = ("effective_df", "nonzero", "selection_rate", "rmse")

_UNRELIABLE = {
    INFINITE_MEAN: "the average never converges",
    HEAVY_TAILS: "the average and its standard error are unreliable",
}


@dataclass(frozen=True, kw_only=True)
class Remarks:
    """All that the summary could say below its table. Only the metrics and the details give way to a short screen."""

    metrics: TextTable
    details: list[Label]  # on single estimators, such as what they chose
    cautions: list[Words]  # on how far the numbers can be relied on
    warnings: list[Label]

    @classmethod
    def of(cls, result: xr.DataTree, labels: Labels) -> "Remarks":
        """Gather the remarks that a result gives cause for. A sweep would have too many details, and gets none."""
        topics = () if swept(result) else (_bounds, _step_sizes, _choices)
        return cls(
            metrics=_further_metrics(result, labels),
            details=[line for topic in topics for line in topic(result, labels)],
            cautions=[
                *_unsplit(result),
                *_failures(result, labels),
                *_unreliable(result, labels),
                *_precision(result, labels),
            ],
            warnings=_warnings(result, labels),
        )

    @property
    def extras(self) -> tuple[int, int]:
        """The numbers of further metrics and of details."""
        return len(self.metrics.rows), len(self.details)

    def passages(self, most: int) -> list[Passage]:
        """Return a passage for each kind of remark, with at most so many further metrics and so many details."""
        metrics = replace(self.metrics, rows=self.metrics.rows[:most])
        notes = [*self.details[:most], *self.cautions]
        if (hidden := len(self.metrics.rows) - most) > 0:
            metrics = replace(metrics, note=f"`biasvar table` has {counted(hidden, 'more metric')}.")
        if (hidden := len(self.details) - most) > 0:
            notes.append(f"`biasvar report` has {counted(hidden, 'more note')}.")
        found = [
            Passage(paragraphs=["Notes:"], items=notes),
            Passage(paragraphs=["Warnings:"], items=self.warnings, role="warnings"),
        ]
        further = Passage(tables=[metrics]) if metrics.rows else Passage(paragraphs=[metrics.note])
        return ([further] if self.metrics.rows else []) + [passage for passage in found if passage.items]


# The further metrics


def _further_metrics(result: xr.DataTree, labels: Labels) -> TextTable:
    """Return each estimator's value of each metric that the study adds, apart from those of intervals."""
    asked, everyone = config(result).get("metrics") or (), estimators(result)
    infos = [
        info
        for info in catalogue.added(result)
        if info.name not in intervals.METRICS and (info.name in asked or info.name not in AUTOMATIC)
    ]
    names = [name for name, data in everyone.items() if any(info.name in data.data_vars for info in infos)]
    # Paths stand at their least main loss, unless that is the training error, which would only pick the closest fit.
    main = catalogue.main_loss(result)
    loss = None if main == "train_error" else catalogue.metrics(result)[main]
    title = Label.of("Further metrics", ", as ranges over the cells" if swept(result) else "")
    if any(everyone[name].attrs["path_dimension"] for name in names):
        own_best = "the metric's best, or else over its whole length"
        title += ", with each path at " + ("its least " + labels.metric(main) if loss else Label.of(own_best))
    places = {name: _best_place(labels, everyone[name], loss) for name in names}
    return TextTable(
        title=title,
        header=["", *(with_aside(labels.estimator(name), place) for name, place in places.items())],
        rows=[_metric_row(result, labels, info, names, loss) for info in infos],
    )


def _best_place(labels: Labels, data: xr.Dataset, judge: MetricInfo | None) -> Label:
    """Return the point of a path at which `judge` is best. It is empty in a sweep, whose cells each have their own."""
    if not judge:
        return Label()
    found = Estimates.of(data, judge)
    first, *others = best_points(found)
    return Label() if others else labels.place(*found.path_value(0, first))


def _metric_row(
    result: xr.DataTree, labels: Labels, info: MetricInfo, names: list[str], loss: MetricInfo | None
) -> list[Content]:
    """Return a metric's label and each estimator's value. In a single cell the best is marked, if there can be one."""
    judge, everyone = loss or (info if is_ranked(info) else None), estimators(result)
    ranking = (
        rankings(result, info.name, judge=judge)[0] if is_ranked(info) and not swept(result) else Ranking([])
    )
    leaders = [each.name for each in ranking.compared if each.leads and len(ranking.compared) > 1]
    sense = f" ({BEST} {info.best})" if leaders else ", by coefficient" if info.dims else ""
    row: list[Content] = [labels.metric(info.name) + sense]
    for name in names:
        if info.name not in (data := everyone[name]).data_vars:
            row.append(ABSENT)
            continue
        asides: list[Words] = [] if loss else [_best_place(labels, data, judge)]
        if (placing := ranking.of(name)) and len(ranking.placings) > 1:
            asides += [FAILED_CHECK * placing.failed_check, NOT_COMPARABLE * (not placing.comparable)]
        value = Label.of(f"{BEST} " if name in leaders else "", _values(Estimates.of(data, info), judge))
        row.append(with_aside(value, Label.join(asides)))
    return row


def _values(found: Estimates, judge: MetricInfo | None) -> str:
    """Return a metric's value, or its range over cells, over coefficients and along a path that nothing judges."""
    if judge:
        points = best_points(Estimates.of(found.data, judge))
        found = found.at(np.arange(len(points)), points)
    sound = (found.note == "") & ~np.isnan(found.estimate)
    words, estimates = sorted(set(found.note[found.present]) - {""}), found.estimate[sound]
    if estimates.size == 1:
        words.insert(0, str(Rounded.of(estimates.item(), found.mcse[sound].item())))
    elif estimates.size:
        words.insert(
            0, " to ".join(dict.fromkeys(f"{end:.3g}" for end in (estimates.min(), estimates.max())))
        )
    if not words:
        return "no value"
    failures = " (where it exists)" if "separation" in found.data else " (some failed)"
    return ", or ".join(words) + (failures if (found.failed[found.present] > 0).any() else "")


# The notes and the warnings


def _unsplit(result: xr.DataTree) -> list[Label]:
    """Return why errors have no simulated bias² and variance, if the study's design is the cause."""
    stored, found = config(result), []
    if any(setting(stored, cell, "truth.sampling") == "random" for cell in cells(result)):
        found.append(
            "Each replicate has its own θ₀ and one response to it, so the simulation cannot tell bias² from variance. "
            "Their exact values are those given θ₀, averaged over the prior."
        )
    if "data" in stored and "pred_error" in catalogue.metrics(result):
        found.append(
            "Prediction error is measured on each data set's own test rows, so it has no bias² or variance."
        )
    if "data" in stored and any("sample_theta0" in data for data in estimators(result).values()):
        found.append("Each data set has its own theta0, so the coefficient error has no bias² or variance.")
    return [Label.of(text) for text in found]


def _bounds(result: xr.DataTree, labels: Labels) -> list[Label]:
    """Return how each ridge fares up to the bound λ = 2/‖θ₀‖², in a study that compares it with OLS there."""
    checks, everyone, lines = group(result, "checks"), estimators(result), []
    if all(data.attrs["kind"] != "ols" for data in everyone.values()):
        return []
    tested = (checks["check"].values == "bound") & (checks["verdict"].values != "no theory")
    for name, data in everyone.items():
        count = np.count_nonzero(tested & (checks["estimator"].values == name))
        if not count or np.isnan(bound := float(data["lambda_bound"])):
            continue
        alpha, threshold = (
            bound * float(group(result, "problem")["sigma"]) ** 2,
            float(data["lambda_threshold"]),
        )
        lines.append(
            labels.estimator(name)
            + f": measurably better than {other_ols(result, name) or 'OLS'} at "
            + f"{int(data['measurably_better'].sum())} of {count} penalties up to the "
            + f"bound λ = 2/‖θ₀‖² = {bound:.4g} (α = {alpha:.4g})"
            + ("" if np.isnan(threshold) else f"; the exact threshold is λ = {threshold:.4g}")
        )
    return lines


def _step_sizes(result: xr.DataTree, labels: Labels) -> list[Label]:
    """Return gradient descent's step sizes, in one line for the estimators that share a safe threshold."""
    by_threshold: dict[str, dict[str, Label]] = {}
    for name, data in estimators(result).items():
        if "safe_step_size" in data:
            steps = by_threshold.setdefault(f"{float(data['safe_step_size']):.4g}", {})
            steps[name] = Label.of(f"{float(data['step_size']):.4g}")
    return [
        Label.of(
            full_list(list(map(labels.estimator, steps))),
            ": step size ",
            full_list(list(steps.values())),
            f"; the safe threshold is {threshold}",
        )
        for threshold, steps in by_threshold.items()
    ]


def _choices(result: xr.DataTree, labels: Labels) -> list[Label]:
    """Return the spread of each setting that is chosen from the data."""
    lines = []
    for name, data in estimators(result).items():
        for key in ("alpha", "degree"):
            if f"sample_{key}" not in data or data[f"sample_{key}"].isnull().all():
                continue
            low, median, high = np.nanquantile(data[f"sample_{key}"], [0.05, 0.5, 0.95], method="nearest")
            spread = f" has median {median:.3g}, and 90% lie within {low:.3g} to {high:.3g}"
            if "edge_low" in data and (on_edge := float(data["edge_low"] + data["edge_high"])) >= 0.001:
                spread += f"; {on_edge:.1%} are on the grid's edge"
            lines.append(Label.of(labels.estimator(name), ": the chosen ", labels.path(key), spread))
    return lines


def _failures(result: xr.DataTree, labels: Labels) -> list[Label]:
    """Return each estimator's count of failed fits, and its share of separation.

    Where every fit failed, the verdict says so.
    """
    lines = []
    for name, data in estimators(result).items():
        if "separation" in data and (shares := data["separation"]).max() > 0:
            share = f"{'up to ' if shares.min() < shares.max() else ''}{100 * float(shares.max()):.3g}%"
            lines.append(
                labels.estimator(name)
                + f": no estimate exists in {share} of the data sets, whose likelihood has no maximum "
                "(separation). Any averages are over the other data sets alone"
            )
        if (failed := np.nansum(data["failed"].values)) and np.nansum(data["used"].values):
            first = next(text for text in np.ravel(data["first_error"].values) if text)
            lines.append(
                labels.estimator(name) + f": {counted(int(failed), 'failed fit')}; the first: {first}"
            )
    return lines


def _unreliable(result: xr.DataTree, labels: Labels) -> list[Label]:
    """Return a line for each reason for which some averages of a loss cannot be relied on."""
    losses = [catalogue.metrics(result)[name] for name in catalogue.leading_losses(result)]
    found = {
        name: [Estimates.of(data, info) for info in losses if info.name in data]
        for name, data in estimators(result).items()
    }
    lines = []
    for note, meaning in _UNRELIABLE.items():
        noted = [(name, each) for name, own in found.items() for each in own if (each.note == note).any()]
        if noted:
            names = labels.estimators(dict(noted))
            everywhere = all((each.note == note).all() for name in dict(noted) for each in found[name])
            # No median is kept where the replicates' tails are known to be light. The cause is then the test points.
            medians = [median for _, each in noted if (median := f"{each.info.name}_median") in each.data]
            advice = f"use the medians, such as {medians[0]}" if medians else "try a larger test.size"
            lines.append(names + f": {note}{'' if everywhere else ' in places'}, so {meaning}; {advice}")
    rounded = [
        name for name, own in found.items() if any(RoundingGaps(result, name).of(each).any() for each in own)
    ]
    if rounded:
        lines.append(labels.estimators(rounded) + f": where summary.csv notes {ROUNDING}, {ROUNDING_MEANING}")
    return lines


def _precision(result: xr.DataTree, labels: Labels) -> list[Words]:
    """Return whether the run reached the precision at which it was to stop, if it had one."""
    if "precision" not in config(result):
        return []
    reached = group(result, "problem")["precision_reached"].values.ravel()
    capped = [
        labels.cell(cell) or Label.of("the only cell")
        for cell, met in zip(cells(result), reached, strict=True)
        if not met
    ]
    if not capped:
        return ["Precision reached in every cell."]
    more = f"; and {len(capped) - SHOWN:,} more" if len(capped) > SHOWN else ""
    return ["Precision not reached before the cap in: " + Label.join(capped[:SHOWN], "; ") + more]


def _warnings(result: xr.DataTree, labels: Labels) -> list[Label]:
    """Return the run's warnings, under the labels of their estimators and cells where the result names those."""
    sources, levels = json.loads(result.attrs.get("warning_sources", "{}")), list(cells(result))
    everyone, found = estimators(result), []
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
