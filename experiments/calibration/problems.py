"""Calibration under contaminated and skewed noise, on scaled and on users' designs, and of refused variances.

    python -m experiments.calibration.problems [--seeds 100] [--fault-seeds 50] [--only NAME …]

Prints Markdown tables, and exits with 1 if a target is missed.
"""

import sys

import numpy as np

import biasvar
from experiments.calibration import rates


def clustered(rng, n):
    """Skewed rows that share an effect in threes, and a binary input."""
    shared = np.repeat(rng.standard_normal((n // 3, 1)), 3, axis=0)
    return np.column_stack([rng.exponential(size=(n, 4)) + shared, rng.random(n) < 0.4])


_SHORT = {"estimators.ridge.lambda.num": 5}
_RANDOM = _SHORT | {"design.sampling": "random"}
_CONTAMINATED = {"noise.kind": "contaminated", "noise.share": 0.1, "noise.factor": 5}
_CHI2 = {"noise.kind": "chi2", "noise.df": 3}
_OWN_DESIGN = {"design": {"kind": "function", "function": clustered, "n": 30, "sampling": "random"}}
# As in verdicts.py. Under chi2 no check involves chance, so only the standard errors are on trial.
SCENARIOS = {
    "contaminated": (_SHORT | _CONTAMINATED, (100, 2500)),
    "chi2": (_SHORT | _CHI2, (100, 2500)),
    "chi2, random design": (_RANDOM | _CHI2, (500,)),
    "random, scaled": (_RANDOM | {"design.scale": "unit_length"}, (100, 1000)),
    # Its standard errors include the error of the test points, so each run draws its own.
    "user's random design": (_SHORT | _OWN_DESIGN | {"problem_seed": None}, (100, 1000)),
}


def _walk(rng, x):
    return rng.standard_normal(len(x)).cumsum() / np.sqrt((len(x) + 1) / 2)


def _contaminated(rng, x, share=0.01, factor=30):
    sd = np.where(rng.random(len(x)) < share, factor, 1)
    return sd * rng.standard_normal(len(x)) / np.sqrt(1 - share + share * factor**2)


# By name: a noise function, its `variance`, and whether that is right.
NOISES = {
    "normal": (lambda rng, x: rng.standard_normal(len(x)), 1, True),
    "signs": (lambda rng, x: rng.choice([-1, 1], len(x)), 1, True),
    "one error for all rows": (lambda rng, x: np.full(len(x), rng.standard_normal()), 1, True),
    "random walk": (_walk, 1, True),
    "proportional to x": (lambda rng, x: x[:, 0] * rng.standard_normal(len(x)), 1, True),
    "lognormal": (lambda rng, x: rng.lognormal(size=len(x)) - np.exp(0.5), np.e * (np.e - 1), True),
    "t, 2.2 df": (lambda rng, x: rng.standard_t(2.2, len(x)), 11, True),
    "1% at 30 times": (_contaminated, 1, True),
    "Cauchy": (lambda rng, x: rng.standard_cauchy(len(x)), np.inf, True),
    "centred Pareto, index 1.5": (lambda rng, x: rng.pareto(1.5, len(x)) - 2, np.inf, True),
    "mean 0.1": (lambda rng, x: rng.normal(0.1, size=len(x)), 1, True),
    "variance 1.2": (lambda rng, x: rng.normal(0, np.sqrt(1.2), len(x)), 1, False),
    "variance 0.8": (lambda rng, x: rng.normal(0, np.sqrt(0.8), len(x)), 1, False),
    "t, 3 df, as variance 1": (lambda rng, x: rng.standard_t(3, len(x)), 1, False),
    "Cauchy, as variance 1": (lambda rng, x: rng.standard_cauchy(len(x)), 1, False),
}


def is_refused(function, variance, seed):
    config = {
        "seed": seed,
        "replicates": 2,
        "design": {"kind": "gaussian", "n": 100},
        "truth": {"theta": [1]},
        "noise": {"kind": "function", "function": function, "variance": variance},
        "estimators": {"ols": {"kind": "ols"}},
    }
    try:
        biasvar.draw(config)
    except biasvar.InputError as error:
        assert "noise.variance" in str(error)
        return True
    return False


def print_refusals(runs, jobs):
    """Print how often each noise function's stated variance is refused, and return whether only wrong ones are."""
    met = True
    rates.print_header("noise function", "right", f"refusals in {runs} runs")
    for name, (function, variance, right) in NOISES.items():
        count = sum(rates.over_seeds(is_refused, function, variance, seeds=runs, jobs=jobs))
        met &= count == 0 if right else count >= 0.9 * runs
        rates.print_row(name, "yes" if right else "no", count)
    return met


def main():
    arguments = rates.parse_arguments(__doc__, SCENARIOS, seeds=100, fault_seeds=50)
    # The real spread is itself measured, to about 1/√(2·runs), or worse under these tails.
    met = rates.print_false_alarms(SCENARIOS, arguments, lambda _: 0.1 + 3 / np.sqrt(arguments.seeds))
    if "faults" in arguments.only:
        met &= print_refusals(arguments.fault_seeds, arguments.jobs)
    return rates.exit_status(met)


if __name__ == "__main__":
    sys.exit(main())
