"""Whether the standard errors of the binomial and Poisson metrics are right.

Each study is run many times, with other responses and other test points. For each metric, this prints the standard
deviation of its estimates over the root mean square of their standard errors, which should be near 1.

    python -m experiments.calibration.families [RUNS]
"""

import sys
import warnings

import pandas as pd

import biasvar

GAUSSIAN = {"kind": "gaussian", "n": 100, "dim": 4, "sampling": "random"}
UNIFORM = {"kind": "uniform", "low": -2, "high": 2, "n": 100, "dim": 4, "sampling": "random"}
LINEAR = {"firth": {"kind": "firth"}, "ridge": {"kind": "ridge", "alpha": 30}}
BINOMIAL = {
    "family": "binomial",
    "truth": {"theta": "equal", "norm": 1.2, "intercept": -0.7},
    "metrics": ["error_rate", "auc", "calibration_slope", "mape"],
    "estimators": LINEAR,
}
POISSON = {
    "family": {"kind": "poisson", "exposure": "1 + abs(x1)"},
    "truth": {"theta": "equal", "norm": 0.5, "intercept": 0},
    "metrics": ["calibration_slope", "mape"],
    "estimators": LINEAR,
}
STUDIES = {
    "gaussian": BINOMIAL | {"design": GAUSSIAN},
    "uniform": BINOMIAL | {"design": UNIFORM},
    "200 points": BINOMIAL
    | {
        "design": GAUSSIAN,
        "test": {"size": 200},
        "estimators": LINEAR | {"knn": {"kind": "knn", "neighbors": 15}},
    },
    "poisson": POISSON | {"design": GAUSSIAN},
}


def main(runs: int) -> None:
    """Print the ratio for each metric, study and estimator."""
    warnings.simplefilter("ignore")
    frames = [
        biasvar.summary(
            biasvar.run(study | {"seed": seed, "replicates": 256, "baseline": "firth"}, jobs=1)
        ).assign(study=name)
        for name, study in STUDIES.items()
        for seed in range(runs)
    ]
    rows = pd.concat(frames).query("not metric.str.contains('_q')")
    groups = rows.assign(squared=rows["mcse"] ** 2).groupby(["metric", "study", "estimator"])
    ratios = groups["estimate"].std() / groups["squared"].mean() ** 0.5
    print(ratios.unstack(["study", "estimator"]).sort_index(axis=1).round(2).to_string(na_rep=""))
    print(f"With {runs} runs, a ratio has a standard error of about {(2 * runs) ** -0.5:.2f}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
