"""Generated configs at edge sizes: none may crash, and no built-in estimator may fail a check.

    python -m experiments.calibration.fuzz --count 1000 --draw-every 10

A seed fixes its config, and `--first SEED --count 1 --show` prints it. A config that is refused, with a
reason, is counted apart and is no fault.
"""

import argparse
import math
import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass

import yaml

import biasvar

# A thousand runs of correct code then raise a false alarm with probability at most 0.001.
FALSE_ALARM = 1e-6
SEARCHES = ["loo", "gcv", "kfold", "holdout", "evidence"]
FORMULAS = ["hk", "hkb", "lw", "kibria_am", "kibria_gm", "kibria_median"]


class Generator(random.Random):
    """Draws each section of a config, from ordinary values and from the ends of their ranges."""

    def config(self):
        design, dim = self.design()
        features, p = self.features(dim)
        config = {
            "seed": self.randrange(10**6),
            "replicates": self.choice([2, 3, 10, 50, 300]),
            "checks": {"false_alarm": FALSE_ALARM},
            "design": design,
            "truth": self.truth(p),
            "noise": self.noise(),
            "estimators": {f"e{index}": self.estimator(features, p) for index in range(self.randint(1, 3))},
        }
        if features:
            config["features"] = features
        if self.random() < 0.2:
            config["test"] = self.choice([{"rows": [[0] * dim]}, {"rows": self.rows(3, dim)}])
        if self.random() < 0.1:
            config["subsample"] = self.choice([2, 20])
        if self.random() < 0.1:
            config["store"] = {"samples": self.choice([0, 1, 5]), "covariance": self.random() < 0.5}
        if self.random() < 0.15:
            config["sweep"] = self.sweep(config)
        if self.random() < 0.5:
            config["estimators"]["further"] = self.further_estimator()
        if self.random() < 0.15:
            config["metrics"] = self.some(["excess_risk", "relative_error", "pve", "effective_df"])
        if self.random() < 0.1 and "kind" not in config["noise"]:
            config["noise"] |= self.choice(
                [{"kind": "contaminated", "share": 0.1, "factor": 10}, {"kind": "chi2", "df": 1}]
            )
        return config

    def rows(self, n, dim):
        """Small whole numbers, which often give repeated, constant or zero columns."""
        values = self.choice([[0], [1], [0, 1], [-1, 0, 1, 2], [1e-8, 1, 1e8]])
        return [[self.choice(values) for _ in range(dim)] for _ in range(n)]

    def design(self):
        kind = self.choice(["gaussian", "gaussian", "uniform", "uniform", "grid", "matrix"])
        n, dim = self.choice([1, 2, 3, 4, 6, 12, 30, 30]), self.choice([1, 1, 2, 3, 5])
        low, high = self.choice([(0, 1), (-1, 1), (100, 200), (0, 1e-6), (-1e6, 1e6), (1e6, 1e6 + 1)])
        if kind == "matrix":
            design = {"rows": self.rows(n, dim)}
        elif kind == "grid":
            design, dim = {"n": n, "low": low, "high": high}, 1
        elif kind == "uniform":
            design = {"n": n, "dim": dim, "low": low, "high": high}
        else:
            design = {"n": n, "dim": dim}
            if self.random() < 0.5:
                design["correlation"] = self.correlation()
        if kind in ("gaussian", "uniform") and self.random() < 0.4:
            design["sampling"] = "random"
        elif self.random() < 0.15:
            design["scale"] = self.choice(["unit_variance", "unit_length"])
        return {"kind": kind, **design}, dim

    def correlation(self):
        kind = self.choice(["ar1", "equal", "spectrum"])
        if kind == "spectrum":
            return {"kind": kind, "decay": self.choice([0, 2, 20])}
        return {"kind": kind, "rho": self.choice([0, 0.9, 0.999999, 1 - 1e-12])}

    def features(self, dim):
        """The section, and how many columns it makes."""
        kind = self.choice([None, None, None, "polynomial", "polynomial", "rbf", "fourier", "subset"])
        count, width = self.choice([1, 2, 8]), self.choice([1e-3, 0.3, 100])
        if kind == "polynomial":
            degree = self.choice([0, 1, 2, 5, 14] if dim == 1 else [0, 1, 2])
            return {"kind": kind, "degree": degree}, math.comb(dim + degree, degree)
        if kind == "rbf" and dim == 1:
            return {"kind": kind, "count": count, "width": width}, count + 1
        if kind == "fourier":
            return {"kind": kind, "count": count, "width": width}, count
        if kind == "subset":
            return {"kind": kind, "count": min(count, dim)}, min(count, dim)
        return None, dim

    def truth(self, p):
        form = self.choice(["direction", "direction", "list", "function"])
        if form == "direction":
            direction = self.choice(["equal", "random", "top_eigenvector", "bottom_eigenvector"])
            truth = {"theta": direction, "norm": self.choice([1e-8, 1, 1, 5, 1e8])}
        elif form == "list":
            truth = {"theta": [self.choice([0, 0, 1, -2]) for _ in range(p)]}
        else:
            truth = {"function": self.choice(["0*x1", "x1", "sin(2*pi*x1)", "sign(x1 - 0.5)"])}
        if self.random() < 0.2:
            truth["intercept"] = self.choice([0, 3, 1e6])
        return truth

    def noise(self):
        noise = {"sigma": self.choice([1e-30, 1e-14, 1e-10, 1e-8, 1e-3, 1, 1, 1, 1e8])}
        noise |= self.choice(
            [{}, {}, {}, {"kind": "laplace"}, {"kind": "student", "df": 2.1}, {"kind": "student", "df": 5}]
        )
        if self.random() < 0.15:
            noise["rho"] = self.choice([-0.9, 0.5, 0.999999])
        if self.random() < 0.2:
            noise["scale"] = self.choice(["where(x1>0.5,1,1e-6)", "where(x1>0.5,1,0)", "1 + abs(x1)"])
        return noise

    def some(self, values):
        """A short path."""
        return sorted(self.sample(values, self.randint(1, min(3, len(values)))))

    def estimator(self, features, p):
        penalties = [0, 1e-12, 1e-3, 1, 1e3, 1e12]
        diagonal = [self.choice([1e-6, 1, 1, 100]) for _ in range(p)]
        matrix = [[diagonal[row] if row == column else 0 for column in range(p)] for row in range(p)]
        choices = [
            {"kind": "ols"},
            {"kind": "ols"},
            {"kind": "ridge"},
            {"kind": "ridge", "lambda": self.some(penalties)},
            {"kind": "ridge", "alpha": self.some(penalties)},
            {"kind": "ridge", "df": self.some([0, 0.5, 1])},
            {"kind": "tikhonov", "alpha": self.some(penalties[1:]), "matrix": matrix},
            {"kind": "pcr", "components": self.some(range(p + 1))},
            {"kind": "gradient_flow", "time": self.some(penalties)},
            {"kind": "gradient_descent", "steps": self.some([0, 1, 10, 200])} | self.descent(p),
            {"kind": "constrained", "t": self.some(penalties)},
            {"kind": "tuned_ridge", "by": self.choice(SEARCHES + FORMULAS)},
            {"kind": "hierarchical"},
        ]
        if features and features["kind"] == "polynomial":
            choices.append({"kind": "tuned_degree", "degree": self.some(range(features["degree"] + 1))})
        estimator = self.choice(choices)
        if self.random() < 0.25:
            estimator["intercept"] = self.random() < 0.7
        return estimator

    def further_estimator(self):
        """A smoother or a sparse fit, or one with an interval or with `tune`."""
        penalties = [1e-12, 1e-3, 1, 1e3]
        smoothers = [
            {"kind": "knn", "neighbors": self.some([1, 2, 3])},
            {"kind": "kernel_ridge", "width": self.choice([1e-3, 0.3, 100]), "alpha": self.some(penalties)},
            {"kind": "smoothing_spline", "alpha": self.some(penalties)},
        ]
        with_coefficients = [
            {"kind": "ols", "interval": self.choice(["classical", "hc0", "hc2", "hc3"])},
            {"kind": "ridge", "alpha": self.some(penalties), "interval": "posterior"},
            {"kind": "gls", "rho": self.choice([-0.9, 0, 0.5])},
            {"kind": "liu", "d": self.some([0, 0.5, 1])},
            {"kind": "lasso"},
            {"kind": "lasso", "alpha": self.some(penalties), "relax": self.choice([0, 0.5])},
            {"kind": "elastic_net", "alpha": self.some(penalties), "l1_ratio": 0.5},
            {"kind": "forward_stepwise"},
            {"kind": "james_stein", "positive": self.random() < 0.5},
        ]
        estimator = self.choice(smoothers + with_coefficients)
        if estimator in with_coefficients and self.random() < 0.2:
            estimator.setdefault("interval", "classical")
        if self.random() < 0.2:
            estimator["tune"] = {"by": self.choice(["kfold", "validation", "oracle"])}
        return estimator

    def descent(self, p):
        """Settings of gradient descent, among them steps that diverge."""
        return self.choice(
            [{}, {"step_fraction": 0.999}, {"step_fraction": 50}, {"alpha": 1}, {"start": [1] * p}]
        )

    def sweep(self, config):
        if "n" in config["design"] and self.random() < 0.5:
            return {"design.n": [2, 5, 20]}
        return {"noise.sigma": [1e-10, 1]}


@dataclass(frozen=True)
class Trial:
    """What became of one config."""

    refusal: str = ""
    fault: str = ""


def generate(seed):
    return Generator(seed).config()


def attempt(config, draw):
    """Runs a config and summarises it. With `draw`, its files and its report follow."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", biasvar.BiasvarWarning)
        warnings.simplefilter("error", RuntimeWarning)  # NumPy's mean nothing to a user
        try:
            return _exercise(config, draw)
        except Exception:
            return Trial(fault=traceback.format_exc())


def _exercise(config, draw):
    with tempfile.TemporaryDirectory() as folder:
        # Writing result.nc takes longer than most of these runs.
        try:
            result = biasvar.run(config, output=folder if draw else None, jobs=1, figures=False)
        except biasvar.InputError as error:
            return Trial(refusal=str(error))
        summary = str(biasvar.overview(result))
        biasvar.summary(result)
        if draw:  # the report holds every figure that suits the result
            biasvar.report(biasvar.load(folder), folder)
    if (biasvar.verdicts(result)["verdict"] == "fail").any():
        return Trial(fault=summary)
    return Trial()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=1000, help="how many configs to try")
    parser.add_argument("--first", type=int, default=0, help="the first seed; the others follow it")
    parser.add_argument(
        "--draw-every",
        type=int,
        default=10,
        metavar="K",
        help="draw figures and the report for seeds that K divides: 1 for all, 0 for none",
    )
    parser.add_argument("--show", action="store_true", help="print each config, and each refusal")
    options = parser.parse_args()
    counts = Counter()
    for seed in range(options.first, options.first + options.count):
        config, draw = generate(seed), options.draw_every > 0 and seed % options.draw_every == 0
        trial = attempt(config, draw)
        if options.show or trial.fault:
            text = yaml.safe_dump(config, default_flow_style=None, sort_keys=False)
            print(f"# seed {seed}\n{text}{trial.refusal}{trial.fault}\n", flush=True)
        if trial.fault:
            counts["faults"] += 1
        elif trial.refusal:
            counts["refused"] += 1
        else:
            counts["ran, with figures and report" if draw else "ran"] += 1
    print(f"biasvar {biasvar.__version__}:", "; ".join(f"{count} {what}" for what, count in counts.items()))
    return 1 if counts["faults"] else 0


if __name__ == "__main__":
    sys.exit(main())
