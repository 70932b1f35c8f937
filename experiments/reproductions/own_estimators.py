"""Two papers' estimators, written as a user's functions, each beside a plain loop.

    python -m experiments.reproductions.own_estimators

Prints the tables that docs/reproductions.md quotes. The loops share no code and no responses with biasvar.
"""

import numpy as np
from sklearn.linear_model import ElasticNet, lars_path

import biasvar
from experiments.reproductions.sparse import gap, mean_of
from experiments.reproductions.textbooks import Measured, Table, markdown

# Zou and Hastie (2005), example 1: the elastic net, scaled back up by 1 + λ₂.

L1, L2 = [0.5, 1, 2, 4, 8, 16], [0, 0.01, 0.1, 1, 10]
THETA = [3, 1.5, 0, 0, 2, 0, 0, 0]


def rescaled_net(X, y, l1, l2):
    """Return (1 + l2) times the minimum of ‖y − Xθ‖² + l2‖θ‖² + l1‖θ‖₁, on columns of length 1."""
    lengths, total = np.linalg.norm(X, axis=0), l1 / 2 + l2
    net = ElasticNet(total / len(y), l1_ratio=l1 / 2 / total, fit_intercept=False, tol=1e-8, max_iter=10**5)
    return (1 + l2) * net.fit(X / lengths, y).coef_ / lengths


def zou_and_hastie(replicates):
    net = {"kind": "function", "function": rescaled_net, "vary": {"l1": L1, "l2": L2}}
    return {
        "replicates": replicates,
        "design": {
            "kind": "gaussian",
            "n": 20,
            "dim": 8,
            "correlation": {"kind": "ar1", "rho": 0.5},
            "sampling": "random",
        },
        "truth": {"theta": THETA, "intercept": 0},
        "noise": {"sigma": 3},
        "estimators": {"net": net | {"intercept": True, "tune": {"by": "validation", "size": 20}}},
        "metrics": ["excess_risk", "nonzero"],
    }


def net_by_hand(x, y, x_further, y_further):
    """Return the intercept and the coefficients that validate best, by the paper's lasso on augmented data."""
    centre, level, fits = x.mean(axis=0), y.mean(), []
    lengths = np.linalg.norm(x - centre, axis=0)
    for l2 in L2:
        rows = np.vstack([(x - centre) / lengths, np.sqrt(l2) * np.eye(8)])
        knots, _, path = lars_path(rows, np.r_[y - level, np.zeros(8)], method="lasso")
        penalties = np.array(L1) / (2 * len(rows))
        fits += list((1 + l2) * np.array([np.interp(-penalties, -knots, each) for each in path]).T / lengths)
    best = min(fits, key=lambda fit: np.sum((level + (x_further - centre) @ fit - y_further) ** 2))
    return level - centre @ best, best


def net_table(replicates: int = 1000) -> Table:
    found = biasvar.run(zou_and_hastie(replicates))["estimators/net"]
    rng, covariance = np.random.default_rng(2024), 0.5 ** np.abs(np.subtract.outer(range(8), range(8)))
    loop = {"excess_risk": [], "nonzero": []}
    for _ in range(replicates):
        x, x_further = rng.multivariate_normal(np.zeros(8), covariance, (2, 20))
        y, y_further = (rows @ THETA + 3 * rng.standard_normal(20) for rows in (x, x_further))
        intercept, theta = net_by_hand(x, y, x_further, y_further)
        loop["excess_risk"].append((theta - THETA) @ covariance @ (theta - THETA) + intercept**2)
        loop["nonzero"].append(np.count_nonzero(theta))
    rows = [(name, Measured.of(found, name), mean_of(np.array(values))) for name, values in loop.items()]
    return [
        {"Metric": name, "biasvar": ours, "Loop": theirs, "Gap": gap(ours, theirs)}
        for name, ours, theirs in rows
    ]


# Kibria and Lukman (2020): their estimator against OLS, ridge and Liu's, at k = d.

K = [0.1, 0.5, 1]


def kibria_lukman(X, y, k):
    gram, ridge = X.T @ X, k * np.eye(X.shape[1])
    return np.linalg.solve(gram + ridge, (gram - ridge) @ np.linalg.solve(gram, X.T @ y))


def kibria_and_lukman(replicates):
    return {
        "replicates": replicates,
        "design": {"kind": "gaussian", "n": 30, "dim": 3, "correlation": {"kind": "equal"}},
        "truth": {"theta": "top_eigenvector"},
        "sweep": {
            "design.correlation.rho": [0.81, 0.9801],
            "noise.sigma": [1, 5],
        },  # their ρ is the root of ours
        "estimators": {
            "ols": {"kind": "ols"},
            "ridge": {"kind": "ridge", "alpha": K},
            "liu": {"kind": "liu", "d": K},
            "new": {"kind": "function", "function": kibria_lukman, "vary": {"k": K}, "claim": "affine"},
        },
    }


def shrinkage_by_hand(x, sigma, k, replicates, rng):
    """Return each estimator's squared errors, from its factors on OLS in the eigenvectors of XᵀX."""
    values, vectors = np.linalg.eigh(x.T @ x)
    y = x @ vectors[:, -1] + sigma * rng.standard_normal((replicates, len(x)))
    ols, truth = y @ x @ vectors / values, np.eye(len(values))[-1]
    factors = {
        "ols": 1,
        "ridge": values / (values + k),
        "liu": (values + k) / (values + 1),
        "new": (values - k) / (values + k),
    }
    return {name: np.sum((each * ols - truth) ** 2, axis=1) for name, each in factors.items()}


def shrinkage_table(replicates: int = 5000) -> Table:
    result, rng, table = biasvar.run(kibria_and_lukman(replicates)), np.random.default_rng(2024), []
    for rho, sigma in ((0.81, 1), (0.9801, 5)):
        cell = {"design.correlation.rho": rho, "noise.sigma": sigma}
        x = result["problem/phi"].sel(cell).values
        for name, errors in shrinkage_by_hand(x, sigma, 0.5, replicates, rng).items():
            found = result[f"estimators/{name}"].sel(cell)
            found = found if name == "ols" else found.sel({found.attrs["path_dimension"]: 0.5})
            ours, theirs = Measured.of(found, "mse"), mean_of(errors)
            row = {"ρ": rho**0.5, "σ": sigma, "Estimator": name, "Exact": f"{found['mse_exact'].item():.4g}"}
            table.append(row | {"biasvar": ours, "Loop": theirs, "Gap": gap(ours, theirs)})
    return table


if __name__ == "__main__":
    print(f"{markdown(net_table())}\n\n{markdown(shrinkage_table())}")
