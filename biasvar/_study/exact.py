"""What theory says of one estimator in one cell."""

from dataclasses import dataclass, field

import numpy as np

from biasvar._claims import RidgeClaim
from biasvar._engine.clouds import Cloud
from biasvar._moments import Tally
from biasvar._problems import Problem
from biasvar._schema import Array
from biasvar._study.audit import VS_OLS, Audit, bound_scope, path_slices, ridge_in_singular_basis
from biasvar._study.simulated import prefixed
from biasvar._study.variables import HEAVY_TAILS, INFINITE_MEAN, Variables, along_path
from biasvar.theory._law import Law
from biasvar.theory._random import least_squares, unpenalised
from biasvar.theory._ridge import dominance, threshold


@dataclass(frozen=True)
class Exact:
    """Arrays over the path, NaN where theory is silent. Prediction errors are without the test noise."""

    note: Array
    metrics: dict[str, Array] = field(default_factory=dict)
    bias: Array | None = None
    covariance: Array | None = None


def exact_values(audit: Audit, name: str, with_covariance: bool = False) -> Exact:
    facts, fitter = audit.facts, audit.tracks[name].fitter
    note = np.full(fitter.size, 0 if facts.finite_kurtosis else HEAVY_TAILS)
    if fitter.claim and facts.fixed:
        law, covariance = audit.fixed[name].law, None
        if with_covariance:
            roots = (
                law.times_noise_root(law.basis[:, 1:], part)[0, 0]
                for part in path_slices(fitter.size, facts.p**2)
            )
            covariance = np.concatenate([root @ root.mT for root in roots])
        return Exact(
            note,
            {metric: values[0, 0] for metric, values in law.metrics.items()},
            law.bias[0, :, 1:],
            covariance,
        )
    claim = fitter.claim
    if claim is None or not (plain := unpenalised(facts, claim)).any():
        return Exact(note)
    if (known := least_squares(facts, claim.intercept, audit.root)) is None:
        return Exact(note)

    def spread(value: Array | float) -> Array:
        return np.where(plain.reshape(-1, *[1] * np.ndim(value)), value, np.nan)

    if not known.finite_variance:
        note[plain] = HEAVY_TAILS if known.finite_mean else INFINITE_MEAN
    bias, covariance = (None if part is None else spread(part) for part in (known.bias, known.covariance))
    return Exact(note, {metric: spread(value) for metric, value in known.metrics.items()}, bias, covariance)


def conditional_values(tally: Tally) -> dict[str, tuple[Array, Array]]:
    """b = E[b|Φ] and V = E[V|Φ] + Cov[b|Φ], over the audited designs."""
    means = prefixed(tally, "given/mean/")
    found = {name: (each.average, each.mcse) for name, each in means.items() if not name.endswith("spread")}
    for prefix in ("", "pred_") if means else ():
        between = Cloud.of(tally[f"given/{prefix}bias"]).estimates(means[f"{prefix}spread"])
        total = found[f"{prefix}variance"][0] + between["variance"][0]
        found |= {f"{prefix}bias2": between["bias2"], f"{prefix}variance": (total, between["variance"][1])}
    return found


def bound_values(audit: Audit, claim: RidgeClaim, law: Law | None) -> Variables:
    scope = bound_scope(audit.facts, claim, law)
    found: Variables = {
        "lambda_bound": ((), np.array(scope.bound)),
        "lambda_threshold": ((), np.array(np.nan)),
    }
    if law and not scope.obstacle:
        s, inside, lost, sigma = ridge_in_singular_basis(law)
        found["lambda_threshold"] = (), np.array(threshold(s[0, 0], inside[0, 0], sigma))
        found |= along_path({"dominance": dominance(s, inside, lost, sigma)[0]})
    return found


def details(problem: Problem, audit: Audit, name: str) -> Variables:
    """What the figures need beyond the metrics."""
    facts, track = audit.facts, audit.tracks[name]
    claim, candidates = track.fitter.claim, track.fitter.candidates
    found: Variables = {}
    law = audit.fixed[name].law if claim and facts.fixed else None
    if isinstance(claim, RidgeClaim) and VS_OLS in track.rivals:
        found |= bound_values(audit, claim, law)
    if candidates and candidates.claim and facts.fixed:
        fixed = Law(audit.fixed.theory, candidates.claim).metrics
        found["candidate_pred_error_exact"] = (
            ("candidate",),
            fixed["pred_error"][0, 0] + facts.test.noise_variance,
        )
        if facts.theta is not None:
            found["candidate_mse_exact"] = ("candidate",), fixed["mse"][0, 0]
    if law is None:
        return found
    if facts.theta is not None:
        found["coef_variance_exact"] = ("path", "coef"), law.pointwise_variance(np.eye(facts.p + 1)[1:])
    if law.modes.basis is law.design.w:
        variances = (law.gains**2 * law.mode_variances[:, 0])[0, :, int(law.claim.intercept) :]
        found["singular_values"] = ("direction",), law.design.s[0]
        found["filter_factors"] = ("path", "direction"), law.modes.kept[0]
        found["direction_variance_exact"] = ("path", "direction"), variances
    if problem.curve:
        _, phi, truth = problem.curve
        rows = np.column_stack([np.ones(len(phi)), phi])
        bias = law.bias[0] @ rows.T - (truth if facts.theta is None else 0)
        found["curve_bias2_exact"] = ("path", "curve"), bias**2
        found["curve_variance_exact"] = ("path", "curve"), law.pointwise_variance(rows)
    return found
