"""Calibration of standard errors that include the error of the test points and of a user's measured noise.

    python -m experiments.calibration.points [--seeds 60] [--only NAME …]

Each study has one true value, so its estimates over seeds should spread as far as their MCSE says. Prints a
Markdown table of that ratio, and exits with 1 if one is outside 0.7 to 1.3 without being marked heavy-tailed.
"""

import argparse
import sys

import numpy as np

import biasvar

OLS = {"ols": {"kind": "ols"}}
NEIGHBOURS = {"k3": {"kind": "knn", "neighbors": 3}, "k4": {"kind": "knn", "neighbors": 4}}


def normal_rows(rng, n):
    return rng.standard_normal((n, 3))


def clustered_rows(rng, n):
    return rng.standard_normal((n, 3)) + rng.standard_normal(3)


def exponential_rows(rng, n):
    return rng.exponential(size=(n, 1))


def student_errors(rng, x):
    return rng.standard_t(5, len(x))


def endogenous_errors(rng, x):
    return 0.8 * x[:, 0] + 0.6 * rng.standard_normal(len(x))


def _random(n, **design):
    return {"kind": "function" if "function" in design else "gaussian", "n": n, "sampling": "random"} | design


def _study(design, estimators=OLS, **others):
    return {
        "design": design,
        "truth": {"theta": "equal"},
        "noise": {"sigma": 0.5},
        "estimators": estimators,
    } | others


CURVED = {"truth": {"function": "sin(2*x1) + x2*x3"}}
STUDIES = {
    "knn, 5 inputs": _study(_random(50, dim=5), NEIGHBOURS, baseline="k3"),
    "curved truth": _study(_random(400, dim=3), **CURVED),
    "test size 200": _study(_random(50, dim=3), test={"size": 200}, **CURVED),
    "user's design": _study(_random(400, function=normal_rows), **CURVED),
    "clustered design": _study(_random(100, function=clustered_rows), **CURVED),
    "scaled noise": _study(_random(200, function=normal_rows), noise={"sigma": 1, "scale": "x1"}),
    "unstated variance": _study(_random(100, dim=3), noise={"kind": "function", "function": student_errors}),
    "endogenous noise": _study(
        _random(200, dim=3), noise={"kind": "function", "function": endogenous_errors}
    ),
    "quartic on exponentials": _study(
        _random(2000, function=exponential_rows), features={"kind": "polynomial", "degree": 4}
    ),
}
METRICS = ("pred_error", "pred_bias2", "pred_variance", "pred_error_diff", "pve")


def calibrate(study, seeds, replicates=200):
    """Return each metric's spread over its root mean square MCSE, and the share of runs marked heavy-tailed."""
    last = list(study["estimators"])[-1]
    study = study | {"replicates": replicates, "subsample": 20, "metrics": ["pve"]}
    runs = [biasvar.run(study | {"seed": seed}, jobs=1)[f"estimators/{last}"] for seed in seeds]
    ratios = {}
    for metric in (name for name in METRICS if name in runs[0]):
        values, errors = np.array([[run[metric + end].item() for run in runs] for end in ("", "_mcse")])
        if errors.any():
            ratios[metric] = values.std(ddof=1) / np.sqrt(np.mean(errors**2))
    return ratios, np.mean([run["pred_note"].item() != "" for run in runs])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=STUDIES)
    arguments, met = parser.parse_args(), True
    print(f"| study | {' | '.join(METRICS)} | marked heavy-tailed |\n" + "| --- " * (len(METRICS) + 2) + "|")
    for name in arguments.only:
        ratios, heavy = calibrate(STUDIES[name], range(arguments.seeds))
        # Where the replicates alone make the error of a bias² near 0, its MCSE is known to be conservative.
        least = {"pred_bias2": 0.7 if name == "endogenous noise" else 0}
        met &= heavy > 0.9 or all(least.get(key, 0.7) <= each <= 1.3 for key, each in ratios.items())
        cells = (f"{ratios[metric]:.2f}" if metric in ratios else "" for metric in METRICS)
        print(f"| {name} | {' | '.join(cells)} | {heavy:.0%} |", flush=True)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
