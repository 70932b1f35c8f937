"""Two designs that need a user's own functions, each beside a plain loop that draws its own random numbers.

python -m experiments.reproductions.own_designs [--replicates 10000]
"""

import argparse

import numpy as np
import pandas as pd

import biasvar

# Two-stage least squares against OLS, with five instruments for one endogenous regressor


def instruments(rng, n=100, strength=0.3):
    Z, (u, e) = rng.normal(size=(n, 5)), rng.normal(size=(2, n))
    x = strength * Z.sum(axis=1) + 0.8 * u + 0.6 * e
    return {"X": x[:, None], "y": x + u, "Z": Z, "theta0": [1.0]}


def two_stage(X, y, Z):
    fitted = Z @ np.linalg.lstsq(Z, X)[0]
    inverse = np.linalg.inv(fitted.T @ fitted)
    coef = inverse @ fitted.T @ y
    return {"coef": coef, "se": np.sqrt(np.diag(inverse) * np.mean((y - X @ coef) ** 2))}


def two_stage_study(replicates):
    config = {
        "data": {"function": instruments},
        "estimators": {"ols": {"kind": "ols"}, "tsls": two_stage},
        "metrics": ["rmse", "median_bias"],
        "replicates": replicates,
        "store": {"samples": replicates},
    }
    return biasvar.summary(biasvar.run(config, jobs=1), by="coef")


def two_stage_loop(replicates):
    """Return each number with its standard error. The median's comes from the bootstrap."""
    rng, errors, covered = np.random.default_rng(1), {"ols": [], "tsls": []}, []
    for _ in range(replicates):
        data = instruments(rng)
        x, y, fit = data["X"][:, 0], data["y"], two_stage(data["X"], data["y"], data["Z"])
        errors["ols"].append(x @ y / (x @ x) - 1)
        errors["tsls"].append(fit["coef"][0] - 1)
        covered.append(abs(fit["coef"][0] - 1) <= 1.959964 * fit["se"][0])
    found = {("tsls", "coverage"): mean_of(covered)}
    for name, each in errors.items():
        square, error = mean_of(np.square(each))
        medians = np.median(rng.choice(each, (200, replicates)), axis=1)
        found[name, "bias"] = mean_of(each)
        found[name, "rmse"] = np.sqrt(square), error / (2 * np.sqrt(square))
        found[name, "median_bias"] = np.median(each), medians.std()
    return found


# Split conformal intervals. With 30 calibration rows, they cover ⌈0.9·31⌉/31 = 28/31 of new responses.

THETA = [1.0, -1.0, 0.5]


def split_conformal(X, y, level=0.9):
    half = len(y) // 2
    coef = np.linalg.lstsq(X[:half], y[:half])[0]
    scores = np.sort(np.abs(y[half:] - X[half:] @ coef))
    reach = scores[int(np.ceil(level * (len(scores) + 1))) - 1]
    return {
        "coef": coef,
        "length": 2 * reach,
        "band": lambda rows: (rows @ coef - reach, rows @ coef + reach),
    }


def covered(fit, data):
    low, high = fit.band(data.phi_test)
    return np.mean((low <= data.y_test) & (data.y_test <= high))


def conformal_study(replicates):
    config = {
        "design": {"kind": "gaussian", "n": 60, "dim": 3, "sampling": "random"},
        "truth": {"theta": THETA},
        "noise": {"kind": "laplace", "sigma": 1},
        "estimators": {"conformal": split_conformal},
        "metrics": [covered],
        "replicates": replicates,
    }
    return biasvar.summary(biasvar.run(config, jobs=1))


def conformal_loop(replicates):
    """Return each number with its standard error."""
    rng, rows = np.random.default_rng(2), []
    for _ in range(replicates):
        X = rng.normal(size=(260, 3))
        y = X @ THETA + rng.laplace(scale=0.5**0.5, size=260)
        fit = split_conformal(X[:60], y[:60])
        low, high = fit["band"](X[60:])
        rows.append((np.mean((low <= y[60:]) & (y[60:] <= high)), fit["length"]))
    return dict(
        zip(
            [("conformal", "covered"), ("conformal", "length")], map(mean_of, np.transpose(rows)), strict=True
        )
    )


def mean_of(values):
    return np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))


def compared(replicates):
    """Return biasvar's numbers beside the loops', with their gap in standard errors."""
    studies = pd.concat([two_stage_study(replicates), conformal_study(replicates)])
    loops = two_stage_loop(replicates) | conformal_loop(replicates)
    table = studies.set_index(["estimator", "metric"]).loc[list(loops), ["estimate", "mcse"]]
    table[["loop", "loop_mcse"]] = list(loops.values())
    return table.assign(gap=(table["estimate"] - table["loop"]) / np.hypot(table["mcse"], table["loop_mcse"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=10_000)
    print(compared(parser.parse_args().replicates).round(4).to_string())
