"""What the simulation found: every metric with its Monte Carlo standard error."""

import numpy as np

from biasvar._engine.blocks import Track
from biasvar._engine.dense import dense_clouds
from biasvar._moments import QUANTILES, Moments, Tail, Tally
from biasvar._schema import Array
from biasvar._study.variables import Variables, along_path, with_errors


def prefixed(tally: Tally, prefix: str) -> Tally:
    return {key.removeprefix(prefix): item for key, item in tally.items() if key.startswith(prefix)}


def metrics(track: Track, tally: Tally) -> dict[str, tuple[Array, Array]]:
    """Prediction errors are still without the test noise."""
    means, constants = prefixed(tally, "mean/"), prefixed(tally, "constant/")
    found = {
        name: (moments.average + (constants[name].value if name in constants else 0), moments.mcse)
        for name, moments in means.items()
        if not name.endswith("spread") and (moments.count.any() or name in ("pred_error", "train_error"))
    }
    clouds = track.factored.clouds(tally["scores"]) if track.factored else dense_clouds(track.scorer, tally)
    for prefix, cloud in clouds.items():
        found |= {prefix + name: pair for name, pair in cloud.estimates(means[f"{prefix}spread"]).items()}
    return found


def coefficients(track: Track, tally: Tally, with_covariance: bool) -> Variables:
    theta, factored = track.scorer.theta, track.factored
    if theta is None or not (factored or "coefficients" in tally):
        return {}
    if factored:
        scores, basis = tally["scores"], factored.basis[1:]
        count, mean = np.full(factored.size, scores.count), factored.mean_estimate(scores)[:, 1:]
        roots, spread = (basis * gains for gains in factored.gains), scores.covariance
        pairs = ((root @ spread, root) for root in roots)
        covariance = np.array(
            [left @ root.T if with_covariance else np.vecdot(left, root) for left, root in pairs]
        )
    else:
        scatter = tally["coefficients"]
        count, mean, covariance = (
            scatter.count,
            np.where(scatter.count[:, None] > 0, scatter.mean, np.nan),
            scatter.covariance,
        )
    variance = np.diagonal(covariance, axis1=1, axis2=2) if covariance.ndim == 3 else covariance
    by_coef = {
        "bias": mean - theta,
        "bias_mcse": np.sqrt(variance / count[:, None]),
        "coef_variance": variance,
    }
    found: Variables = {name: (("path", "coef"), values) for name, values in by_coef.items()}
    if with_covariance:
        found["covariance"] = ("path", "coef", "coef2"), covariance
    if not track.unknown_tails:  # the estimates are Gaussian, so their second moments are Wishart
        found["coef_variance_mcse"] = ("path", "coef"), variance * np.sqrt(2 / (count[:, None] - 1))
        if with_covariance:
            spread = covariance**2 + variance[:, :, None] * variance[:, None]
            found["covariance_mcse"] = ("path", "coef", "coef2"), np.sqrt(spread / (count[:, None, None] - 1))
    return found


def quantiles(tally: Tally, shifts: dict[str, float]) -> Variables:
    found: dict[str, tuple[Array, Array]] = {}
    for loss, pending in prefixed(tally, "quantiles/").items():
        values, errors = pending.table()
        found |= {
            f"{loss}_{name}": (values[row] + shifts[loss], errors[row]) for row, name in enumerate(QUANTILES)
        }
    return with_errors(found)


def samples(track: Track, tally: Tally, shifts: dict[str, float]) -> Variables:
    kept = {name: np.moveaxis(series.values, -1, 0) for name, series in prefixed(tally, "sample/").items()}
    found: Variables = {
        f"sample_{loss}": (("sample", "path"), kept[loss] + shifts[loss]) for loss in shifts if loss in kept
    }
    if "estimates" in kept and tally["mean/norm2"].count.any():
        found["sample_estimate"] = ("sample", "path", "coef"), kept["estimates"][..., 1:]
        if not track.fitter.black_box:
            found["sample_intercept"] = ("sample", "path"), kept["estimates"][..., 0]
    if "curve" in kept:
        found["sample_curve"] = ("sample", "path", "curve"), kept["curve"]
    if "choice" in kept and track.fitter.candidates:
        found[f"sample_{track.fitter.candidates.name}"] = ("sample",), kept["choice"]
    return found


def choices(track: Track, tally: Tally) -> Variables:
    """How often each candidate was chosen; for a formula, how often it was the nearest."""
    if (candidates := track.fitter.candidates) is None:
        return {}
    counts = tally["choices"].value
    shares = counts / counts.sum()
    found: Variables = {
        f"candidate_{candidates.name}": (("candidate",), candidates.values),
        "chosen_share": (("candidate",), shares),
        "chosen_share_mcse": (("candidate",), np.sqrt(shares * (1 - shares) / counts.sum())),
    }
    if candidates.searched:
        for name, end in (("edge_low", 0), ("edge_high", -1)):
            found |= {name: ((), shares[end]), f"{name}_mcse": ((), found["chosen_share_mcse"][1][end])}
        found["criterion"] = ("criterion_sample", "candidate"), tally["criterion"].values.T
    return found


def failures(tally: Tally, replicates: int) -> Variables:
    used = tally["mean/pred_error"].count.astype(np.int64)
    found = along_path({"used": used, "failed": replicates - used})
    overflow = "the fit overflowed or was not finite" if used.min() < replicates else ""
    for name, default in (("error", overflow), ("warning", "")):
        found[f"first_{name}"] = (), np.array(str(tally[name].value)[:500] if name in tally else default)
    return found


def has_heavy_tail(tail: Tail, moments: Moments, tame: bool) -> Array:
    """Whether the largest losses look like a law without a variance, and dominate the standard error.

    The tail's shape is Dekkers, Einmahl and de Haan's moment estimate, which is 1/2 where the variance ends.
    Its threshold rises for short runs, where an exponential tail scatters that far. In a `tame` problem the
    variance is known to exist, so it takes one replicate that outweighs all the others.
    """
    length = int(min(tail.values.shape[-1] - 1, moments.count.max() // 5))
    if length < 8:
        return np.zeros(len(tail.values), dtype=bool)
    top = np.sort(tail.values, axis=-1)[:, -length - 1 :]
    excess = np.log(top[:, 1:] / top[:, :1])
    first, second = excess.mean(axis=-1), (excess**2).mean(axis=-1)
    shape = first + 1 - 0.5 / (1 - first**2 / second)
    largest_share = (top[:, -1] - np.abs(moments.mean)) ** 2 / moments.squares
    return (shape > max(0.5, 0.2 + 3.3 / np.sqrt(length))) & ~(largest_share < (0.5 if tame else 0.05))
