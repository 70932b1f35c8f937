"""Rerun published comparisons of the lasso, beside a plain scikit-learn loop.

    python -m experiments.reproductions.sparse

Prints the tables that docs/reproductions.md quotes, and draws their figures into results/reproductions/.
The loop shares no code and no random draws with biasvar.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from scipy import linalg
from sklearn.linear_model import enet_path

import biasvar
from experiments.reproductions.textbooks import ROOT, Measured, Run, Table, markdown, new_figure

LOOP_REPLICATES = 200
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#555555"]


# The independent loop. Each method gives its candidates as rows.


def net_candidates(x, y, ratios=(1,)):
    shares = np.geomspace(1 + 1e-12, 1e-3, 50)  # rounding must not let a column in at the first
    grids = {ratio: np.abs(y @ x).max() / (len(y) * ratio) * shares for ratio in ratios}
    paths = [
        enet_path(x, y, alphas=grid, l1_ratio=r, tol=1e-8, max_iter=10**5)[1] for r, grid in grids.items()
    ]
    return np.hstack(paths).T


def least_squares(x, y, columns):
    theta = np.zeros(x.shape[1])
    theta[columns] = np.linalg.lstsq(x[:, columns], y)[0]
    return theta


def relaxed_candidates(x, y):
    lasso = net_candidates(x, y)
    refitted = np.array([least_squares(x, y, theta != 0) for theta in lasso])
    return np.vstack([share * lasso + (1 - share) * refitted for share in np.linspace(0, 1, 10)])


def stepwise_candidates(x, y):
    chosen, path = [], [np.zeros(x.shape[1])]
    for _ in range(x.shape[1]):
        fits = {j: least_squares(x, y, [*chosen, j]) for j in range(x.shape[1]) if j not in chosen}
        chosen.append(min(fits, key=lambda j: np.sum((y - x @ fits[j]) ** 2)))
        path.append(fits[chosen[-1]])
    return np.array(path)


def ridge_candidates(x, y, largest):
    penalties = np.geomspace(0.01, largest, 50)
    return np.array([np.linalg.solve(x.T @ x + alpha * np.eye(x.shape[1]), x.T @ y) for alpha in penalties])


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Normal inputs with the correlation ρ^|i − j|, n rows to fit, and n more to choose by."""

    n: int
    rho: float
    theta: np.ndarray
    intercept: bool

    @property
    def covariance(self):
        return linalg.toeplitz(self.rho ** np.arange(len(self.theta)))

    @property
    def signal(self):
        return self.theta @ self.covariance @ self.theta

    def loop(self, sigma, candidates, replicates):
        """Each replicate's excess risk and number of nonzero coefficients."""
        rng, risks, counts = np.random.default_rng(2024), [], []
        for _ in range(replicates):
            x, x_further = rng.multivariate_normal(np.zeros(len(self.theta)), self.covariance, (2, self.n))
            y, y_further = (
                rows @ self.theta + sigma * rng.standard_normal(self.n) for rows in (x, x_further)
            )
            centre, level = (x.mean(axis=0), y.mean()) if self.intercept else (np.zeros(x.shape[1]), 0)
            fits = candidates(x - centre, y - level)
            best = fits[np.sum((level + fits @ (x_further - centre).T - y_further) ** 2, axis=1).argmin()]
            error = best - self.theta
            risks.append(error @ self.covariance @ error + (level - centre @ best) ** 2)
            counts.append(np.count_nonzero(best))
        return np.array(risks), np.array(counts)


def mean_of(values) -> Measured:
    return Measured(values.mean(), values.std(ddof=1) / np.sqrt(len(values)))


def gap(ours: Measured, theirs: Measured) -> str:
    """In standard errors of the difference."""
    return Measured(ours.value, np.hypot(ours.error, theirs.error)).gap(theirs.value)


def selection(run: Run, replicates: int = LOOP_REPLICATES) -> tuple[Table, Figure]:
    result = run("selection", "selection", {})
    setting = Setting(n=100, rho=0.35, theta=np.repeat([1.0, 0], 5), intercept=False)
    methods = {
        "lasso": ("lasso", net_candidates),
        "relaxed": ("relaxed lasso", relaxed_candidates),
        "stepwise": ("forward stepwise", stepwise_candidates),
        "ridge": ("ridge", partial(ridge_candidates, largest=1e4)),
    }
    table, ratios = [], result["estimators/lasso"]["noise.snr"].values
    for snr in ratios[[0, len(ratios) // 2, -1]]:
        for name, (label, candidates) in methods.items():
            fits = result[f"estimators/{name}"].sel({"noise.snr": snr})
            risks, counts = setting.loop(np.sqrt(setting.signal / snr), candidates, replicates)
            risk, count = Measured.of(fits, "relative_risk"), Measured.of(fits, "nonzero")
            table.append(
                {
                    "SNR": f"{snr:.2g}",
                    "Method": label,
                    "Relative risk": risk,
                    "Loop's risk": mean_of(risks / setting.signal),
                    "Gap in risk": gap(risk, mean_of(risks / setting.signal)),
                    "Nonzeros": count,
                    "Loop's nonzeros": mean_of(counts),
                    "Gap in nonzeros": gap(count, mean_of(counts)),
                }
            )
    figure = new_figure(2.6)
    panels = {"relative_error": "test error over σ²", "pve": "variance explained", "nonzero": "nonzeros"}
    for axes, (metric, words) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for colour, (name, (label, _)) in zip(COLOURS, methods.items(), strict=True):
            fits = result[f"estimators/{name}"]
            axes.errorbar(ratios, fits[metric], fits[f"{metric}_mcse"], color=colour, marker=".", label=label)
        axes.set(xscale="log", xlabel="signal-to-noise ratio", ylabel=words)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return table, figure


def elastic_net(run: Run, replicates: int = LOOP_REPLICATES) -> tuple[Table, Figure]:
    result = run("elastic_net", "elastic_net", {})
    truths = {"sparse": np.array([3, 1.5, 0, 0, 2, 0, 0, 0]), "dense": np.full(8, 0.85)}
    methods = {
        "lasso": ("lasso", net_candidates),
        "net": ("elastic net", partial(net_candidates, ratios=(0.1, 0.3, 0.5, 0.7, 0.9, 1))),
        "ridge": ("ridge", partial(ridge_candidates, largest=1e3)),
    }
    table, figure = [], new_figure(2.6)
    for axes, (scenario, theta) in zip(figure.subplots(1, 2, sharey=True), truths.items(), strict=True):
        setting, samples = Setting(n=20, rho=0.5, theta=theta, intercept=True), []
        for name, (label, candidates) in methods.items():
            fits = result[f"estimators/{name}"].sel(scenario=scenario)
            risk, theirs = (
                Measured.of(fits, "excess_risk"),
                mean_of(setting.loop(3, candidates, replicates)[0]),
            )
            samples.append(fits["sample_excess_risk"].values)
            table.append(
                {
                    "Truth": scenario,
                    "Method": label,
                    "Mean": risk,
                    "Loop": theirs,
                    "Gap": gap(risk, theirs),
                    "Median": Measured.of(fits, "excess_risk_median"),
                    "Nonzeros": Measured.of(fits, "nonzero"),
                }
            )
        labels = [label for label, _ in methods.values()]
        axes.boxplot(
            samples, tick_labels=labels, whis=(5, 95), showfliers=False, medianprops={"color": COLOURS[0]}
        )
        axes.set(title=f"{scenario} truth", ylabel="model error")
        axes.label_outer()
    return table, figure


REPRODUCTIONS = {"selection": selection, "elastic_net": elastic_net}


def main() -> None:
    def run(name, config, overrides):
        return biasvar.run(ROOT / "configs" / f"{config}.yaml", overrides=overrides)

    for name, reproduce in REPRODUCTIONS.items():
        with rc_context({"font.size": 8, "axes.spines.top": False, "axes.spines.right": False}):
            table, figure = reproduce(run)
            figure.savefig(ROOT / "results" / "reproductions" / f"{name}.png", dpi=130)
        print(f"\n{markdown(table)}\n", flush=True)


if __name__ == "__main__":
    main()
