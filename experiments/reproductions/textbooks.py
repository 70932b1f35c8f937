"""Reproduce published results: python -m experiments.reproductions.textbooks [NAME]…

Prints the tables that docs/reproductions.md quotes, and draws its figures into results/reproductions/.
Runs are kept in results/reproduction_runs/, so a second call only draws.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import rc_context
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy import stats

import biasvar

ROOT = Path(__file__).parents[2]
BLUE, VERMILION, GREEN = "#0072B2", "#D55E00", "#009E73"

# (run's name, config's name, overrides) to a result
Run = Callable[[str, str, dict[str, Any]], xr.DataTree]
Table = list[dict[str, Any]]


@dataclass(frozen=True)
class Measured:
    value: float
    error: float  # NaN where the mean has no standard error

    @classmethod
    def of(cls, data: xr.DataTree | xr.Dataset, metric: str) -> "Measured":
        return cls(data[metric].item(), data[f"{metric}_mcse"].item())

    def __str__(self) -> str:
        if self.error == 0:
            return f"{self.value:g}"
        if np.isnan(self.error):
            return f"{self.value:.3g} (no standard error)"
        decimals = max(1 - int(np.floor(np.log10(self.error))), 0)
        return f"{self.value:.{decimals}f} ± {self.error:.{decimals}f}"

    def gap(self, published: float) -> str:
        """In standard errors."""
        return f"{(self.value - published) / self.error:+.1f}" if self.error > 0 else "none"


def error_ratio(top: xr.Dataset, bottom: xr.Dataset) -> xr.Dataset:
    """Of two estimators' `mse`, with a standard error by the delta method on their stored, paired losses."""
    ratio = top["mse"] / bottom["mse"]
    spread = (top["sample_mse"] - ratio * bottom["sample_mse"]).std("sample", ddof=1) / bottom["mse"]
    return xr.Dataset({"ratio": ratio, "ratio_mcse": spread / np.sqrt(top["used"])})


def new_figure(height: float) -> Figure:
    return Figure(figsize=(7, height), layout="constrained")


def subset_risk(p: int, n: int = 40, inputs: int = 100, sigma: float = 0.2) -> float:
    """Belkin, Hsu and Xu's prediction error, where ‖θ₀‖ = 1 is spread evenly over the inputs."""
    used = p / inputs
    rest = sigma**2 + 1 - used
    if abs(n - p) <= 1:
        return np.inf
    return rest * (1 + p / (n - p - 1)) if p < n else used * (1 - n / p) + rest * (1 + n / (p - n - 1))


TABLED_COUNTS = [1, 10, 20, 30, 36, 38, 40, 42, 44, 50, 70, 100]


def double_descent(run: Run) -> tuple[Table, Figure]:
    result = run("double_descent", "double_descent", {"truth.theta": "equal"})
    table = []
    for p in TABLED_COUNTS:
        fits = result["estimators/ols"].sel({"features.count": p})
        mean, published = Measured.of(fits, "pred_error"), subset_risk(p)
        median = Measured.of(fits, "pred_error_median")
        table.append(
            {
                "p": p,
                "Published": published,
                "Mean": mean if np.isfinite(published) else "does not exist",
                "Gap": mean.gap(published),
                "Median": median,
            }
        )
    figure = new_figure(3.8)
    biasvar.plots.tradeoff(result, figure.add_subplot(), train=False)
    return table, figure


ISOTROPIC_LIMITS = {0.5: 0.414214, 1: 0.618034, 2: 0.780776}  # by p/n, at the best penalty


def isotropic(run: Run) -> tuple[Table, Figure]:
    table = []
    for ratio, limit in ISOTROPIC_LIMITS.items():
        for n in (10, 40, 160):
            p = round(ratio * n)
            cell = {
                "sweep": None,
                "design.n": n,
                "design.dim": p,
                "estimators": {"ridge": {"kind": "ridge", "alpha": p}},
            }
            ridge = run(f"isotropic_{n}_{p}", "isotropic", cell)["estimators/ridge"]
            mean, own = Measured.of(ridge, "mse"), ridge["mse_limit"].item()
            table.append(
                {
                    "p/n": ratio,
                    "Published limit": limit,
                    "`mse_limit`": own,
                    "n": n,
                    "`mse`": mean,
                    "Gap": mean.gap(limit),
                }
            )

    result = run("isotropic", "isotropic", {})
    ols, ridge = (result["estimators"][name].to_dataset() for name in ("ols", "ridge"))
    ratios = ols["design.dim"] / result["problem/n"]
    curves = {
        "least squares": (ols, "black", "o"),
        "ridge, α = 4": (ridge.sel(alpha=4), VERMILION, "s"),
        "ridge at the best α = p": (ridge.sel(alpha=ridge["design.dim"]), BLUE, "^"),
    }
    figure = new_figure(3)
    ax = figure.add_subplot(xlabel="p/n, at n = 40", ylabel="coefficient error", ylim=(0, 9))
    for label, (fits, color, marker) in curves.items():
        # A NaN breaks the line where the limit is infinite, and drops a mean that has no standard error.
        ax.plot(ratios, fits["mse_limit"].where(np.isfinite), color=color, lw=1)
        means = fits["mse"].where(fits["mse_mcse"].notnull())
        ax.errorbar(
            ratios, means, 1.96 * fits["mse_mcse"], color=color, ls="", marker=marker, ms=3.5, label=label
        )
    ax.axvline(1, color="grey", ls=":", lw=1, label="least squares has an infinite mean")
    ax.legend(
        title="lines: the limit; points: simulated, with 95% intervals", frameon=False, alignment="left"
    )
    return table, figure


def gradient_flow(run: Run) -> tuple[Table, Figure]:
    result = run("gradient_flow", "gradient_flow", {})
    ridge, flow = (result["estimators"][name].to_dataset() for name in ("ridge", "flow"))
    flow = flow.rename(time="alpha").assign_coords(alpha=ridge["alpha"].values)  # the grids are reciprocal
    exact = flow["mse_exact"] / ridge["mse_exact"]
    simulated = error_ratio(flow, ridge)

    table, figure = [], new_figure(2.6)
    for ax, design in zip(figure.subplots(1, 3, sharey=True), ridge["design"].values, strict=True):
        for norm, color, marker in zip(
            ridge["truth.norm"].values, (BLUE, VERMILION, GREEN), "os^", strict=True
        ):
            cell = {"design": design, "truth.norm": norm}
            worst = cell | {"alpha": exact.sel(cell).idxmax("alpha").item()}
            mean, largest = (
                Measured.of(simulated.sel(worst), "ratio"),
                exact.sel(worst).item(),
            )
            table.append(
                {
                    "Design": design,
                    "‖θ₀‖": norm,
                    "α": round(worst["alpha"], 1),
                    "Exact": largest,
                    "Simulated": mean,
                    "Gap": mean.gap(largest),
                }
            )
            ax.plot(ridge["alpha"], exact.sel(cell), color=color, lw=1)
            ax.plot(
                ridge["alpha"],
                simulated["ratio"].sel(cell),
                marker,
                color=color,
                ms=2.5,
                label=f"‖θ₀‖ = {norm:g}",
            )
        ax.axhline(1.69, color="black", ls="--", lw=1, label="the bound, 1.69")
        ax.set(xscale="log", xlabel="α = 1/time", title=design)
    figure.axes[0].set_ylabel("coefficient error, flow over ridge")
    figure.legend(
        *ax.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=4,
        frameon=False,
        title="lines: exact; points: simulated",
    )
    return table, figure


PUBLISHED_TREES = {
    "tree": {"error": 0.0255, "bias²": 0.0003, "variance": 0.0152},
    "bagging": {"error": 0.0196, "bias²": 0.0004, "variance": 0.0092},
}
PUBLISHED_REPLICATES = 50


def bagging(run: Run) -> tuple[Table, Figure]:
    result = run("bagging", "bagging", {})
    as_published = {
        "replicates": PUBLISHED_REPLICATES,
        "test": {"size": 1000},
        "sweep": {"seed": range(2, 42)},
    }
    repeats = run("bagging_repeats", "bagging", as_published)
    table = []
    for name, figures in PUBLISHED_TREES.items():
        fits, short = result["estimators"][name], repeats["estimators"][name]
        # The example does not correct for the noise in its mean prediction, so this much variance counts as bias².
        moved = short["pred_variance"] / PUBLISHED_REPLICATES
        for words, metric, shift in (
            ("error", "pred_error", 0),
            ("bias²", "pred_bias2", moved),
            ("variance", "pred_variance", -moved),
        ):
            values = short[metric] + shift
            one_run = Measured(values.mean().item(), values.std(ddof=1).item())
            table.append(
                {
                    "Model": name,
                    "Quantity": words,
                    "Published": figures[words],
                    "Reproduced": Measured.of(fits, metric),
                    "A run of 50": one_run,
                    "Gap": one_run.gap(figures[words]),
                }
            )
    figure = Figure()
    biasvar.plots.fits(result, figure)
    return table, figure


def bishop(run: Run) -> tuple[Table, Figure]:
    result = run("bishop", "bishop", {})
    ridge, parts = (
        result["estimators/ridge"],
        {"Bias²": "pred_bias2", "Variance": "pred_variance", "Error": "pred_error"},
    )
    alphas = [
        ridge["alpha"].max().item(),
        ridge["pred_error"].idxmin("alpha").item(),
        ridge["alpha"].min().item(),
    ]
    table = [
        {"α": round(alpha, 2)}
        | {words: Measured.of(ridge.sel(alpha=alpha), metric) for words, metric in parts.items()}
        for alpha in alphas
    ]
    figure = Figure()
    biasvar.plots.fits(result, figure, at={"alpha": alphas})
    return table, figure


def ties_with_best(losses: xr.DataArray) -> xr.DataArray:
    """Whether a paired test against the least mean loss fails to reject, at 5% over a cell's rules."""
    best = losses.isel(rule=losses.mean("sample").argmin("rule")).drop_vars("rule")
    gaps, count = losses - best, losses.sizes["sample"]
    critical = stats.t.isf(0.025 / (losses.sizes["rule"] - 1), count - 1)
    return gaps.mean("sample") <= critical * gaps.std("sample", ddof=1) / np.sqrt(count)


def rules(run: Run) -> tuple[Table, Figure]:
    estimators = run("rules", "rules", {})["estimators"].children
    scores = xr.concat(
        [fits.to_dataset()[["mse", "sample_mse", "used"]] for fits in estimators.values()], "rule"
    )
    scores = scores.assign_coords(rule=[fits.attrs["label"] for fits in estimators.values()])
    tied, behind = ties_with_best(scores["sample_mse"]), scores["mse"] / scores["mse"].min("rule")
    over_ols = error_ratio(scores, scores.sel(rule="OLS", drop=True))
    directions = {"top": "top_eigenvector", "bottom": "bottom_eigenvector"}
    table = []
    for rule in scores["rule"].values:
        wins = {
            f"Best or tied, {words}": int(tied.sel({"rule": rule, "truth.theta": theta}).sum())
            for words, theta in directions.items()
        }
        own = over_ols.sel(rule=rule)
        least, largest = (
            Measured.of(own.isel(at), "ratio") for at in (own["ratio"].argmin(...), own["ratio"].argmax(...))
        )
        table.append({"Rule": rule, **wins, "Least ratio to OLS": least, "Largest": largest})

    figure, keys = new_figure(5.5), ("design.n", "design.correlation.rho", "noise.sigma")
    for ax, (words, theta) in zip(figure.subplots(1, 2, sharey=True), directions.items(), strict=True):
        shade, marks = (
            each.sel({"truth.theta": theta}).stack(cell=keys).transpose("cell", "rule")
            for each in (behind, tied)
        )
        image = ax.imshow(shade, norm=LogNorm(1, 100), cmap="YlOrRd", aspect="auto")
        ax.plot(*np.nonzero(marks.values)[::-1], "o", color="black", ms=4)
        ax.set_xticks(
            range(len(shade["rule"])), shade["rule"].values, rotation=45, ha="right", rotation_mode="anchor"
        )
        ax.set_yticks(
            range(len(shade)), [f"n = {n}, ρ = {np.sqrt(r):g}, σ = {s:g}" for n, r, s in shade["cell"].values]
        )
        ax.set_title(f"θ₀ along the {words} eigenvector")
    figure.colorbar(
        image,
        ax=figure.axes,
        extend="max",
        label="coefficient error over the row's best (●: best, or tied with it)",
    )
    return table, figure


REPRODUCTIONS = {
    each.__name__: each for each in (double_descent, isotropic, gradient_flow, bagging, bishop, rules)
}


def markdown(table: Table) -> str:
    rows = [
        [f"{cell:.6g}".replace("inf", "∞") if isinstance(cell, float) else str(cell) for cell in row.values()]
        for row in table
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [list(table[0]), ["---"] * len(table[0]), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(REPRODUCTIONS)}; all by default"
    )
    parser.add_argument("-j", "--jobs", type=int, help="workers; every core by default")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "results", help="in place of results/")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in REPRODUCTIONS]:
        parser.error(f"there is no reproduction {unknown[0]}. Choose from: {', '.join(REPRODUCTIONS)}.")

    def run(name: str, config: str, overrides: dict[str, Any]) -> xr.DataTree:
        path, output = ROOT / "configs" / f"{config}.yaml", arguments.output / "reproduction_runs" / name
        result = biasvar.run(path, overrides=overrides, output=output, jobs=arguments.jobs, figures=False)
        counts = biasvar.verdicts(result)["verdict"].value_counts()
        print(f"{name}: " + ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items()))
        return result

    (arguments.output / "reproductions").mkdir(parents=True, exist_ok=True)
    for name in arguments.names or REPRODUCTIONS:
        with rc_context({"font.size": 8, "axes.spines.top": False, "axes.spines.right": False}):
            table, figure = REPRODUCTIONS[name](run)
            figure.savefig(arguments.output / "reproductions" / f"{name}.png", dpi=130)
        print(f"\n{markdown(table)}\n")


if __name__ == "__main__":
    main()
