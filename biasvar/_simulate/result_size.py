"""The size of a result, in which every variable is padded to the largest of its cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from biasvar._claims import SmootherClaim
from biasvar._config import Settings
from biasvar._data import Problem
from biasvar._data.problem import CURVE_POINTS
from biasvar._estimators import PreparedEstimator
from biasvar._metrics.intervals import INTERVAL_METRICS
from biasvar._recorders.details import CRITERION_SAMPLES
from biasvar._simulate.memory import FLOAT, Footprint, stores_covariance
from biasvar._simulate.prepare import Lineup

# Metrics, table rows and verdicts, for each value on a path.
BYTES_PER_POINT = 6000
# The variables with one number for each value on a path, roughly.
METRICS = 40
# Copies of the design, which no metric needs and `biasvar.draw` gives again.
DESIGN_COPIES = ("phi", "sample_phi", "inputs")
MAX_PADDING_BYTES = 200e6


@dataclass(frozen=True)
class Shapes:
    """The large variables of one group of the result in one cell."""

    sizes: dict[str, int]  # of the dimensions
    dims: dict[str, tuple[str, ...]]  # of each variable

    def bytes_of(self, name: str) -> float:
        return FLOAT * math.prod(self.sizes[dim] for dim in self.dims[name])


@dataclass(frozen=True, kw_only=True)
class Stacking:
    footprint: Footprint
    left_out: dict[str, float]  # variables of `/problem`, and the bytes of padding that each would take

    @property
    def warning(self) -> str:
        names, padding = " and ".join(f"`{name}`" for name in self.left_out), sum(self.left_out.values())
        return (
            f"the result leaves out {names}, because padding every cell's design to the largest would waste "
            f"{padding / 1e6:,.0f} MB. biasvar.draw(config, cell=...) gives any cell's design."
        )


def stacking(cells: Sequence[Lineup], samples: int) -> Stacking:
    """What the result of these cells takes, and what is not worth its padding."""
    problems = [_of_problem(cell.settings, cell.problem) for cell in cells]
    stacked, left_out, held = _padded(problems), {}, 0.0
    for name in DESIGN_COPIES:
        needed = sum(cell.bytes_of(name) for cell in problems if name in cell.dims)
        if (padding := stacked.get(name, 0.0) - needed) > MAX_PADDING_BYTES:
            left_out[name] = padding
            del stacked[name]
    total = sum(stacked.values())
    for name in cells[0].listed:
        shapes = [
            _of_estimator(cell.settings, cell.entrants[name].problem, cell.entrants[name].prepared, samples)
            for cell in cells
        ]
        held += sum(map(_unpadded, shapes))
        total += sum(_padded(shapes).values())
        total += FLOAT * METRICS * len(cells) * max(cell.sizes["path"] for cell in shapes)
    # The file is built in memory, beside the stacked arrays.
    footprint = Footprint(held=held, saving=2 * total)
    return Stacking(footprint=footprint, left_out=left_out)


def share_bytes(cell: Lineup) -> float:
    """One cell's share of the estimators' variables, without samples or padding."""
    shapes = [_of_estimator(cell.settings, each.problem, each.prepared, 0) for each in cell.listed.values()]
    return sum(map(_unpadded, shapes))


def _unpadded(estimator: Shapes) -> float:
    return sum(map(estimator.bytes_of, estimator.dims)) + BYTES_PER_POINT * estimator.sizes["path"]


def _padded(cells: list[Shapes]) -> dict[str, float]:
    """Each variable's bytes over all cells. A dimension is as long as in any cell that uses it."""
    whole = Shapes({}, {})
    for cell in cells:
        whole.dims.update(cell.dims)
        for dim in {dim for dims in cell.dims.values() for dim in dims}:
            whole.sizes[dim] = max(cell.sizes[dim], whole.sizes.get(dim, 0))
    return {name: len(cells) * whole.bytes_of(name) for name in whole.dims}


def _of_problem(settings: Settings, problem: Problem) -> Shapes:
    n, p, design = problem.n, problem.p, settings.design
    dims: dict[str, tuple[str, ...]] = {"feature": ("coef",), "theta0": ("coef",)}
    if not problem.random:
        dims |= {"phi": ("row", "coef"), "singular_values": ("direction",)}
    if table := design.table():
        if settings.features or design.scale != "none":
            dims["inputs"] = ("row", "input")
        if table.response is not None:
            dims["response"] = ("row",)
    if p <= 2:
        dims |= {"sample_y": ("row",), "sample_phi": ("row", "coef")}
    if problem.dim == 1:
        dims |= {"sample_y": ("row",), "sample_x": ("row",), "curve_phi": ("curve", "coef")}
    sizes = {"row": n, "coef": p, "input": problem.dim, "direction": min(n, p), "curve": CURVE_POINTS}
    return Shapes(sizes, dims)


def _of_estimator(settings: Settings, problem: Problem, prepared: PreparedEstimator, samples: int) -> Shapes:
    facts, dims = problem.facts, dict[str, tuple[str, ...]]()

    def add(along: tuple[str, ...], *names: str) -> None:
        dims.update(dict.fromkeys(names, along))

    add(("sample", "path"), "sample_mse", "sample_pred_error")
    # An outside model may or may not have coefficients, so they are counted only under a claim.
    if prepared.has_coefficients and (prepared.claim or not prepared.predicts):
        add(("sample", "path"), "sample_intercept")
        add(("sample", "path", "coef"), "sample_estimate")
        if facts.truth.theta is not None:
            add(("path", "coef"), "bias", "bias_mcse", "bias_exact", "coef_variance", "coef_variance_exact")
        if facts.truth.theta is not None and stores_covariance(settings, problem.p):
            add(("path", "coef", "coef2"), "covariance", "covariance_exact")
            if prepared.claim and facts.fixed and facts.noise.gaussian:
                add(("path", "coef", "coef2"), "covariance_mcse")
    if prepared.has_interval:
        add(("sample", "path", "coef"), "sample_lower", "sample_upper")
        for metric in INTERVAL_METRICS:
            add(("path", "coef"), *(metric.name + suffix for suffix in ("", "_mcse", "_exact", "_failed")))
    if prepared.claim and facts.fixed and not isinstance(prepared.claim, SmootherClaim):
        add(("path", "direction"), "filter_factors", "direction_variance_exact")
        if facts.noise.gaussian:
            add(("path", "direction"), "direction_variance", "direction_variance_mcse")
    if prepared.claim and facts.fixed and problem.dim == 1:
        add(("path", "curve"), "curve_bias2_exact", "curve_variance_exact")
    if prepared.predicts and problem.dim == 1:
        add(("sample", "path", "curve"), "sample_curve")
    if prepared.candidates and prepared.candidates.searched:
        add(("criterion_sample", "candidate"), "criterion")
    sizes = {
        "sample": min(samples, settings.replicates),
        "path": prepared.size,
        "coef": problem.p,
        "coef2": problem.p,
        "direction": min(problem.n, problem.p),
        "curve": CURVE_POINTS,
        "criterion_sample": min(CRITERION_SAMPLES, settings.replicates),
        "candidate": len(prepared.candidates.values) if prepared.candidates else 0,
    }
    return Shapes(sizes, dims)
