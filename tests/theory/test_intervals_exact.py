"""Exact values of intervals, against plain matrices and other libraries' quadrature."""

import mpmath
import numpy as np
import pytest
from oracles import outcomes, run
from scipy import integrate, special, stats

ROBUST = ["hc0", "hc1", "hc2", "hc3"]
X = np.random.default_rng(5).normal(size=(14, 3)) * [1, 3, 0.2] + [0, 1, 0]
THETA = np.array([0.4, 0, -2])
SIGMA = 0.7
NOISES = {
    "white": {},
    "unequal": {"scale": "0.2 + abs(x1)"},
    "correlated and unequal": {"rho": -0.6, "scale": "0.2 + abs(x1)"},
}


def on_matrix(estimators, rows=X, theta=THETA, intercept=0, noise=(), **changes):
    return run(
        design={"kind": "matrix", "rows": rows.tolist()},
        truth={"theta": list(theta)} | ({"intercept": intercept} if intercept else {}),
        noise={"sigma": SIGMA, **dict(noise)},
        estimators=estimators,
        **{"replicates": 600} | changes,
    )


def noise_covariance(noise):
    sd = SIGMA * (0.2 + np.abs(X[:, 0]) if "scale" in noise else np.ones(len(X)))
    lags = np.abs(np.subtract.outer(np.arange(len(X)), np.arange(len(X))))
    return np.outer(sd, sd) * float(noise.get("rho", 0)) ** lags


def imhof(a, form, centre, mean, covariance):
    """P((aᵀy − centre)² ≤ yᵀ·form·y), by Imhof's integral along the real line."""
    root = np.linalg.cholesky(covariance)
    whole = np.outer(a, a) - form
    weights, axes = np.linalg.eigh(root.T @ whole @ root)
    linear = axes.T @ root.T @ (whole @ mean - centre * a)
    constant = (a @ mean - centre) ** 2 - mean @ form @ mean
    unit = np.abs(weights).max()

    def integrand(u):
        s = 1j * u / unit
        room = 1 - 2 * s * weights
        return np.exp(s * constant + np.sum(2 * s**2 * linear**2 / room - np.log(room) / 2)).imag / u

    return 0.5 - integrate.quad(integrand, 0, np.inf, epsabs=1e-9, limit=500)[0] / np.pi


def by_matrices(kind, alpha, j, level, mean, covariance, free_intercept):
    """The exact values for one coefficient."""
    n = len(X)
    slopes = X - X.mean(axis=0) if free_intercept else X
    hat = slopes @ np.linalg.pinv(slopes) + (1 / n if free_intercept else 0)
    m, rest = n - round(np.trace(hat)), np.eye(n) - hat
    inverse = np.linalg.inv(slopes.T @ slopes + alpha * np.eye(3))
    a, h = (inverse @ slopes.T)[j], np.diag(hat)
    weights = {
        "classical": np.full(n, a @ a / m),
        "posterior": np.full(n, inverse[j, j] / m),
        "hc0": a**2,
        "hc1": a**2 * n / m,
        "hc2": a**2 / (1 - h),
        "hc3": a**2 / (1 - h) ** 2,
    }[kind]
    form = rest @ np.diag(weights) @ rest
    reach = stats.t.ppf((1 + level) / 2, m) ** 2 * form
    model, empirical = np.sqrt(np.trace(form @ covariance) + mean @ form @ mean), np.sqrt(a @ covariance @ a)
    return {
        "coverage": imhof(a, reach, THETA[j], mean, covariance),
        "coverage_debiased": imhof(a, reach, a @ mean, mean, covariance),
        "rejection": 1 - imhof(a, reach, 0, mean, covariance),
        "model_se": model,
        "empirical_se": empirical,
        "se_error": model / empirical - 1,
    }


@pytest.mark.parametrize(
    ("noise", "intercept", "free"),
    [(name, 0.5, free) for name, free in zip(NOISES, [False, True, False], strict=True)],
)
def test_every_kind_agrees_with_plain_matrices(noise, intercept, free, seed):
    """Where the truth's intercept is not fitted, the residuals have a mean too."""
    alphas = [0.3, 8]
    estimators = {kind: {"kind": "ols"} for kind in ROBUST}
    estimators |= {kind: {"kind": "ridge", "alpha": alphas} for kind in ("classical", "posterior")}
    for kind, entry in estimators.items():
        entry |= {"intercept": free, "interval": {"kind": kind, "level": 0.9}}
    result = on_matrix(estimators, intercept=intercept, noise=NOISES[noise], seed=seed, replicates=4000)
    assert outcomes(result, check="coverage") == {"pass"}
    mean, covariance = X @ THETA + intercept, noise_covariance(NOISES[noise])
    for kind in estimators:
        found = result[f"estimators/{kind}"]
        for point, alpha in enumerate([0] if kind in ROBUST else alphas):
            for j in range(3):
                for name, expected in by_matrices(kind, alpha, j, 0.9, mean, covariance, free).items():
                    exact = found[f"{name}_exact"].values.reshape(-1, 3)[point, j]
                    assert exact == pytest.approx(expected, abs=1e-7), (kind, alpha, j, name)
        # Six standard errors: about 1e-8 for each of 24 widths.
        assert (abs(found["width"] - found["width_exact"]) < 6 * found["width_mcse"]).all()


@pytest.mark.parametrize(
    ("assumed", "free"),
    [
        ({"rho": 0.3, "scale": "1 + x1**2"}, True),
        ({"rho": 0.3}, False),
        (NOISES["correlated and unequal"], True),
    ],
)
def test_gls_has_the_exact_values_of_its_whitened_data(assumed, free, seed):
    noise, alphas = NOISES["correlated and unequal"], [0, 3]
    entry = {"kind": "gls", "alpha": alphas, "intercept": free, "interval": "classical", **assumed}
    result = on_matrix({"gls": entry}, intercept=0.5, noise=noise, seed=seed, replicates=4000)
    assert outcomes(result, check="coverage") == {"pass"}
    scale = {"1 + x1**2": 1 + X[:, 0] ** 2, noise["scale"]: 0.2 + np.abs(X[:, 0])}.get(
        assumed.get("scale"), 1
    )
    precision = np.linalg.inv(noise_covariance({"rho": assumed["rho"]}) / SIGMA**2 * np.outer(scale, scale))
    phi = np.column_stack([X, np.ones(len(X))]) if free else X
    gram, m = phi.T @ precision @ phi, len(X) - phi.shape[1]
    rss = precision - precision @ phi @ np.linalg.solve(gram, phi.T @ precision)
    mean, covariance, found = X @ THETA + 0.5, noise_covariance(noise), result["estimators/gls"]
    for point, alpha in enumerate(alphas):
        weights = np.linalg.solve(gram + alpha * np.diag(np.arange(len(gram)) < 3), phi.T @ precision)
        for j, a in enumerate(weights[:3]):
            form = rss / m * (a @ np.linalg.solve(precision, a))
            expected = imhof(a, stats.t.ppf(0.975, m) ** 2 * form, THETA[j], mean, covariance)
            assert found["coverage_exact"][point, j] == pytest.approx(expected, abs=1e-7)
            model = np.sqrt(np.trace(form @ covariance) + mean @ form @ mean)
            assert found["model_se_exact"][point, j] == pytest.approx(model)


def noncentral_t(reach, m, shift):
    """P(|Z + shift| ≤ reach·√(χ²ₘ/m)), integrated over Z."""

    def integrand(z):
        return np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * special.chdtrc(m, m * ((z + shift) / reach) ** 2)

    corners = [z for z in (-shift, reach - shift, -reach - shift) if abs(z) < 9]
    return integrate.quad(integrand, -9, 9, points=corners or None, epsabs=1e-10, limit=200)[0]


@pytest.mark.parametrize(("n", "level"), [(2, 0.95), (2, 0.999999), (4, 0.01), (30, 0.95), (3001, 0.99)])
def test_white_noise_gives_the_noncentral_t_at_any_size(n, level):
    """One constant column, so that G = n. A small θ₀ keeps posterior coverage off 0 and 1 at huge penalties."""
    alphas, theta = np.array([0, 1, 1e2, 1e4, 1e6, 1e8]), 1e-3
    entry = {"kind": "ridge", "alpha": alphas.tolist(), "intercept": False}
    estimators = {
        kind: entry | {"interval": {"kind": kind, "level": level}} for kind in ("classical", "posterior")
    }
    result = on_matrix(estimators, rows=np.ones((n, 1)), theta=[theta], replicates=2)
    q, shifts = stats.t.ppf((1 + level) / 2, n - 1), theta * alphas / (SIGMA * np.sqrt(n))
    root_chi = float(mpmath.sqrt(2 / mpmath.mpf(n - 1)) * mpmath.gamma(n / 2) / mpmath.gamma((n - 1) / 2))
    for kind, ratios in {"classical": 1 + 0 * alphas, "posterior": np.sqrt(1 + alphas / n)}.items():
        found = result[f"estimators/{kind}"]
        expected = [
            noncentral_t(q * ratio, n - 1, shift) for ratio, shift in zip(ratios, shifts, strict=True)
        ]
        np.testing.assert_allclose(found["coverage_exact"][:, 0], expected, atol=1e-7, rtol=0)
        width = 2 * q * ratios * SIGMA * np.sqrt(n) / (n + alphas) * root_chi
        np.testing.assert_allclose(found["width_exact"][:, 0], width, rtol=1e-7)


def test_robust_intervals_under_unequal_noise_at_n_20():
    """The values were worked out apart from biasvar, by Imhof's integral."""
    expected = {"classical": 0.72239, "hc0": 0.82103, "hc1": 0.83890, "hc2": 0.86408, "hc3": 0.90000}
    result = on_matrix(
        {kind: {"kind": "ols", "interval": kind} for kind in expected},
        rows=np.linspace(0, 1, 20)[:, None] ** 3,
        theta=[1, 2],
        noise={"scale": "0.1 + x"},
        features={"kind": "polynomial", "degree": 1},
    )
    for kind, value in expected.items():
        assert result[f"estimators/{kind}/coverage_exact"][1] == pytest.approx(value, abs=5e-6)


@pytest.mark.parametrize("noise", ["white", "correlated and unequal"])
def test_every_affine_estimator_meets_its_exact_values(noise, seed):
    entries = [
        {"kind": "ridge", "df": [0, 1.5, 3]},
        {"kind": "pcr", "components": [0, 2, 3]},
        {"kind": "liu", "d": [0, 0.5]},
        {"kind": "gradient_flow", "time": [0.01, 1]},
        {
            "kind": "gradient_descent",
            "steps": [1, 30],
            "alpha": 0.5,
            "step_fraction": 0.9,
            "start": [1, 0, 1],
        },
        {"kind": "tikhonov", "alpha": [0.1, 5], "matrix": [[1, -1, 0], [-1, 2, -1], [0, -1, 1]]},
    ]
    estimators = {entry["kind"]: entry | {"interval": "classical"} for entry in entries}
    result = on_matrix(estimators, intercept=1, noise=NOISES[noise], replicates=3000, seed=seed)
    assert outcomes(result, check="coverage") == {"pass"}
    for found in result["estimators"].children.values():
        assert (abs(found["model_se"] - found["model_se_exact"]) <= 6 * found["model_se_mcse"]).all()
        if noise == "white":  # σ̂²aᵀa is then unbiased for the variance
            np.testing.assert_allclose(found["se_error_exact"], 0, atol=1e-9)
    nothing = result["estimators/pcr"].sel(components=0)
    for suffix in ("", "_exact"):
        assert nothing[f"coverage{suffix}"].values.tolist() == [0, 1, 0]
        assert nothing[f"coverage_debiased{suffix}"].values.tolist() == [1, 1, 1]
        assert nothing[f"rejection{suffix}"].values.tolist() == [0, 0, 0]


def test_on_random_designs_only_the_textbook_interval_has_exact_values(seed):
    result = run(
        design={"kind": "gaussian", "n": 15, "dim": 5, "sampling": "random"},
        estimators={
            "ridge": {"kind": "ridge", "alpha": [0, 2], "interval": {"kind": "classical", "level": 0.8}},
            "hc3": {"kind": "ols", "interval": "hc3"},
        },
        replicates=2000,
        subsample=200,
        seed=seed,
    )
    ridge = result["estimators/ridge"]
    np.testing.assert_allclose(ridge["coverage_exact"], [[0.8] * 5, [np.nan] * 5])
    np.testing.assert_allclose(ridge["rejection_exact"][0], [np.nan, np.nan, np.nan, 0.2, np.nan])
    np.testing.assert_allclose(ridge["model_se_exact"][0], 0.5 / np.sqrt(15 - 5 - 1))
    assert outcomes(result, check="coverage", estimator="ridge") == {"pass", "no theory"}
    assert outcomes(result, check="coverage", estimator="hc3") == {"no theory"}


@pytest.mark.parametrize("noise", [{"kind": "laplace"}, {"kind": "chi2", "df": 3}])
def test_other_noise_has_exact_standard_errors_but_no_exact_coverage(noise, seed):
    changes = noise | NOISES["unequal"]
    result = on_matrix({"ols": {"kind": "ols", "interval": "hc2"}}, noise=changes, seed=seed)
    found, covariance = result["estimators/ols"], noise_covariance(changes)
    expected = by_matrices("hc2", 0, 0, 0.95, X @ THETA, covariance, False)["model_se"]
    assert found["model_se_exact"][0] == pytest.approx(expected)
    assert found["coverage_exact"].isnull().all()
    assert outcomes(result, check="coverage") == {"no theory"}


@pytest.mark.parametrize("sampling", ["fixed", "random"])
@pytest.mark.parametrize("sigma", [1e-30, 1e-16, 1e-14])
def test_rounding_is_never_a_failure(sampling, sigma, seed):
    result = run(
        design={"kind": "gaussian", "n": 12, "dim": 5, "sampling": sampling},
        noise={"sigma": sigma},
        estimators={
            "ols": {"kind": "ols", "interval": "classical"},
            # Its se is far above its sd, so that the rounding of σ̂ decides.
            "ridge": {"kind": "ridge", "alpha": 1e40, "interval": "posterior"},
        },
        replicates=1000,
        subsample=100,
        seed=seed,
    )
    assert outcomes(result, check="coverage", estimator="ols") == {"inconclusive"}
    assert "fail" not in outcomes(result, check="coverage")
