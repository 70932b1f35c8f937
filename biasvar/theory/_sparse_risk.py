"""Exact risks of estimators that are not affine, on a fixed design under white Gaussian noise.

The lasso on orthogonal columns thresholds each least-squares coefficient by itself, and James-Stein scales them
all by one factor. Each gives the first two moments of θ̂, from which the metrics follow.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._claims.estimators import NetOptimum, SteinRule
from biasvar._claims.facts import Facts
from biasvar._results.variables import Note
from biasvar._schema import Array
from biasvar.theory._random_designs import least_squares_note
from biasvar.theory._svd import directions

# Columns whose cosine is smaller count as orthogonal.
ORTHOGONAL = 1e-12
# A truth whose part outside the columns' span is less than this share of σ counts as inside it.
INSIDE = 1e-5
# A Poisson mixture is summed at this many points or fewer, spread over 12 standard deviations each way.
POISSON_POINTS = 2000
# Past this mean, the mixture differs from its middle term by less than one part in as many.
POISSON_SHARP = 1e11
# Up to this rank, E 1/‖z‖⁴ is infinite, and so plain James-Stein's loss has no variance.
WILD_RANK = 4
# Past this ‖η‖², scores near 0 are under e⁻¹⁰ times as common as without a signal, and runs rarely meet them.
CLEAR_SIGNAL = 20.0


@dataclass(frozen=True, kw_only=True)
class _Moments:
    """The first two moments of θ̂ = mean + axes·z along the path, where z has mean 0 and uncorrelated entries."""

    mean: Array  # (path, p)
    axes: Array  # (p, r)
    variances: Array  # (path, r): those of z
    rss: Array  # (path,): its mean
    df: Array  # (path,): Σ Cov(ŷᵢ, yᵢ)/σ², without the intercept's 1


class _FixedData:
    """A fixed design and E y, both centred if the intercept is free."""

    def __init__(self, facts: Facts, intercept: bool) -> None:
        assert facts.fixed
        self.facts, self.intercept = facts, intercept
        self.design = directions(facts.fixed.phi, intercept, facts.constant)
        self.centre, self.level = self.design.centre[0], facts.fixed.mean[0].mean() if intercept else 0.0
        self.phi = (facts.fixed.phi[0] - self.centre) * self.design.slopes
        self.mean = facts.fixed.mean[0] - self.level
        self.rows = facts.n - 1 if intercept else facts.n


def _has_normal_scores(facts: Facts) -> bool:
    """Return whether y's components along orthonormal directions are independent normals with variance σ²."""
    return facts.noise.sigma > 0 and facts.one_law and facts.noise.white


def _metrics(moments: _Moments, data: _FixedData, root: Array, with_covariance: bool) -> dict[str, Array]:
    """Return the exact metrics that follow from the first two moments of θ̂."""
    facts, intercept = data.facts, data.intercept
    mean, axes, variances = moments.mean, moments.axes, moments.variances
    # The intercept is ȳ − φ̄ᵀθ̂, and ȳ is independent of θ̂.
    errors = np.column_stack([data.level - mean @ data.centre, mean]) - facts.truth.reference(intercept)
    root, outside = root[:, :-1], root[:, -1]
    seen = root @ np.vstack([-data.centre @ axes, axes])
    of_level = facts.noise.sigma**2 / facts.n * np.sum(root[:, 0] ** 2) if intercept else 0.0
    values = {
        "bias": errors[:, 1:],
        "coef_variance": variances @ (axes**2).T,
        "bias2": np.sum(errors[:, 1:] ** 2, axis=-1),
        "pred_bias2": np.sum((errors @ root.T + outside) ** 2, axis=-1),
        "pred_variance": variances @ np.sum(seen**2, axis=0) + of_level,
        "train_error": moments.rss / facts.n,
        "effective_df": moments.df + 1 if intercept else moments.df,
    }
    values["variance"] = values["coef_variance"].sum(axis=-1)
    values["mse"] = values["bias2"] + values["variance"]
    values["pred_error"] = values["pred_bias2"] + values["pred_variance"]
    values["norm2"] = np.sum(mean**2, axis=-1) + values["variance"]
    if with_covariance:
        values["covariance"] = (axes * variances[:, None]) @ axes.T
    return values


# The lasso and the elastic net.


def net_values(statement: NetOptimum, facts: Facts, root: Array, with_covariance: bool) -> dict[str, Array]:
    """Return the exact metrics of the lasso or the elastic net, if the columns φⱼ are orthogonal.

    Each coefficient is then θ̂ⱼ = soft(φⱼᵀy, nαr)/(‖φⱼ‖² + nα(1 − r)), where soft(b, t) = sign b·max(|b| − t, 0).
    In units of its standard error, with the mean u and the threshold t, the lasso's risk for one coefficient is
    1 + t² + (u² − 1 − t²)(N(t − u) − N(−t − u)) − (t − u)N′(t + u) − (t + u)N′(t − u), for the normal law N.
    """
    if statement.standardized or not (
        _has_normal_scores(facts) and _is_orthogonal(facts, statement.intercept)
    ):
        return {}
    data, sigma = _FixedData(facts, statement.intercept), facts.noise.sigma
    lengths = np.linalg.norm(data.phi, axis=0)
    varies = _varies(lengths, data.design.norms[0])
    lengths = np.where(varies, lengths, 1)
    # In units of its standard error σ/length, each least-squares coefficient is normal with variance 1.
    units = data.phi / lengths * varies
    centres = data.mean @ units / sigma
    centres += (data.mean / sigma - units @ centres) @ units  # a strong signal leaks through the least cosine
    penalties = facts.n * statement.alphas[:, None]
    kept = varies * lengths**2 / (lengths**2 + penalties * (1 - statement.l1_ratio))
    rule = _thresholded(centres, penalties * statement.l1_ratio / (lengths * sigma), statement.relax)
    # E(estimate − least squares)², in the same units.
    moved = kept**2 * rule.variance - 2 * kept * rule.slope + 1 + (kept * rule.mean - centres) ** 2
    unexplained = data.mean - sigma * units @ centres
    moments = _Moments(
        mean=kept * rule.mean * sigma / lengths,
        axes=np.eye(facts.p),
        variances=(kept * sigma / lengths) ** 2 * rule.variance,
        rss=unexplained @ unexplained + sigma**2 * (data.rows - varies.sum() + moved @ varies),
        df=np.sum(kept * rule.slope, axis=-1),
    )
    rates = rule.rate * varies
    values = _metrics(moments, data, root, with_covariance) | {"selection_rate": rates}
    true = facts.truth.reference(statement.intercept)[1:] != 0
    if true.any():
        values["f1"] = _mean_f1(rates[:, true], rates[:, ~true])
    return values


def _varies(lengths: Array, uncentred: Array) -> Array:
    """Return a mask of the columns of which centring leaves more than rounding."""
    return lengths > 1e-15 * uncentred


def _is_orthogonal(facts: Facts, intercept: bool) -> bool:
    """Return whether the columns are orthogonal. Most are not, so this does without a decomposition."""
    assert facts.fixed
    phi = facts.fixed.phi[0]
    centred = phi - phi.mean(axis=0) if intercept else phi
    lengths = np.linalg.norm(centred, axis=0)
    varies = _varies(lengths, np.linalg.norm(phi, axis=0))
    if varies.sum() > facts.n:
        return False
    units = centred[:, varies] / lengths[varies]
    return bool(np.all(np.abs(units.T @ units - np.eye(varies.sum())) < ORTHOGONAL))


@dataclass(frozen=True, kw_only=True)
class _Rule:
    """The moments of a thresholding rule f(b), for b normal with variance 1."""

    mean: Array
    variance: Array
    slope: Array  # Cov(f(b), b)
    rate: Array  # P(f(b) ≠ 0)


def _thresholded(centres: Array, threshold: Array, relax: float) -> _Rule:
    """Return the moments of f(b) = b − γ·threshold·sign b where |b| > threshold, and 0 elsewhere.

    b is normal about these centres, and γ is `relax`.
    """
    u, pull = np.abs(centres), relax * threshold
    near, far = threshold - u, threshold + u  # how far the noise must go, up and down, to pass the threshold
    up, down, at_near, at_far = special.ndtr(-near), special.ndtr(-far), _density(near), _density(far)
    mean = (u - pull) * up + at_near + (u + pull) * down - at_far
    zero = special.ndtr(near) - down

    def tail(start: Array, mass: Array, density: Array, shift: Array) -> Array:
        """E[(z + shift)²; z > start]."""
        return (1 + shift**2) * mass + (start + 2 * shift) * density

    # The squares are taken about the mean, and u − mean is written out, so nothing cancels for a strong signal.
    short = u * zero + pull * (up - down) - at_near + at_far
    variance = tail(near, up, at_near, short - pull) + tail(far, down, at_far, -short - pull) + mean**2 * zero
    return _Rule(
        mean=np.sign(centres) * mean,
        variance=np.maximum(variance, 0),
        slope=up + down + (threshold - pull) * (at_near + at_far),
        rate=up + down,
    )


def _density(z: Array) -> Array:
    """Return the standard normal density."""
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


def _mean_f1(true_rates: Array, false_rates: Array) -> Array:
    """Return E[2·TP/(TP + FP + the number of true ones)], where coefficients are selected independently."""
    hits, extras = np.arange(true_rates.shape[1] + 1)[:, None], np.arange(false_rates.shape[1] + 1)
    scores = 2 * hits / (hits + extras + true_rates.shape[1])
    return np.asarray(np.vecdot(_count_law(true_rates) @ scores, _count_law(false_rates)))


def _count_law(rates: Array) -> Array:
    """Return the chance of each number of successes, as (path, trials + 1), in trials (path, trials)."""
    chances = np.zeros((len(rates), rates.shape[1] + 1))
    chances[:, 0] = 1
    for rate in rates.T[..., None]:
        chances = chances * (1 - rate) + np.roll(chances, 1, axis=1) * rate
    return chances


# James-Stein.


def stein_values(statement: SteinRule, facts: Facts, root: Array, with_covariance: bool) -> dict[str, Array]:
    """Return the exact metrics of James-Stein, if the truth lies in the span of the columns.

    The scores z = Uᵀy/σ are N(η, I), and the estimate's are (1 − L)z, where the loss L depends on ‖z‖².

    For any h, E[h(‖z‖²)z] = η·E h(χ²ₖ₊₂) and E[h(‖z‖²)zzᵀ] = I·E h(χ²ₖ₊₂) + ηηᵀ·E h(χ²ₖ₊₄), where each χ² has
    the noncentrality ‖η‖². For k columns and m residual degrees of freedom, the plain rule then has
    E‖Φ(θ̂ − θ₀)‖² = σ²(k − (k − 2)²·m/(m + 2)·E[1/(k − 2 + 2K)]), where K is Poisson with the mean ‖η‖²/2.
    """
    if not _has_normal_scores(facts):
        return {}
    data, sigma = _FixedData(facts, statement.intercept), facts.noise.sigma
    rank = int(np.count_nonzero(data.design.s[0]))
    u, s, w = data.design.u[0, :, :rank], data.design.s[0, :rank], data.design.w[0, :, :rank]
    scores = data.mean @ u / sigma
    # A part of the truth outside the span would make the RSS noncentral.
    if data.design.borderline[0] or np.linalg.norm(data.mean / sigma - u @ scores) > INSIDE:
        return {}
    signal, residual_df = scores @ scores, data.rows - rank
    lost = _SteinLoss(rank=rank, residual_df=residual_df, signal=signal, positive=statement.positive)
    first2, second2, first4, second4 = (lost.moment(power, more) for more in (2, 4) for power in (1, 2))
    spread = 1 - 2 * first2 + second2  # in every direction
    along = signal * (second4 - first2**2 + 2 * (first2 - first4))  # more, in that of η
    turn = np.linalg.qr(scores[:, None], mode="complete")[0]  # its first axis is that direction
    moments = _Moments(
        mean=(w @ ((1 - first2) * scores * sigma / s))[None],
        axes=w * (sigma / s) @ turn,
        variances=np.array([[spread + along, *[spread] * (rank - 1)]]),
        rss=np.array([sigma**2 * (residual_df + rank * second2 + signal * second4)]),
        df=np.array([rank * (1 - first2) + signal * (first2 - first4)]),
    )
    # Its coefficients are zero all together or not at all.
    chance, varies = lost.chance_of_a_fit(), _varies(np.linalg.norm(data.phi, axis=0), data.design.norms[0])
    values = _metrics(moments, data, root, with_covariance)
    values["selection_rate"] = chance * varies[None]
    true = facts.truth.reference(statement.intercept)[1:] != 0
    if true.any():
        values["f1"] = np.array([chance * 2 * np.sum(true & varies) / (varies.sum() + true.sum())])
    return values


def stein_note(statement: SteinRule, facts: Facts) -> Note:
    """Return a note on James-Stein's tails, which are at least those of least squares.

    With few columns and a weak signal, rare fits also rule the mean loss of the plain rule.
    """
    inherited = least_squares_note(facts, statement.intercept)
    if statement.positive or inherited != Note.NONE:
        return inherited
    if facts.fixed:
        phi, mean, weights = facts.fixed.phi[0], facts.fixed.mean[0], np.full(facts.n, 1 / facts.n)
    else:
        phi, mean, weights = facts.test.phi, facts.test.truth, facts.test.weights
    if statement.intercept:
        phi, mean = phi - weights @ phi, mean - weights @ mean
        if facts.constant:
            phi[:, facts.constant.column] = 0
    roots = np.sqrt(facts.n * weights)
    design = directions((phi * roots[:, None])[None])
    scores = ((mean * roots) @ design.u[0])[design.s[0] > 0]
    is_weak = scores @ scores < CLEAR_SIGNAL * facts.test.noise_variance
    return Note.HEAVY_TAILS if len(scores) <= WILD_RANK and is_weak else Note.NONE


@dataclass(frozen=True, kw_only=True)
class _SteinLoss:
    """L = a·S/X for a = (k − 2)/(m + 2), S central χ²ₘ and X noncentral χ². The positive part caps it at 1.

    X is central with 2K more degrees of freedom, for a Poisson K. Given K, S/(S + X) has a beta law.
    """

    rank: int
    residual_df: int
    signal: float
    positive: bool

    @property
    def _factor(self) -> float:
        return (self.rank - 2) / (self.residual_df + 2)

    def moment(self, power: int, more_df: int) -> float:
        """Return E L^power, where X has `more_df` more degrees of freedom than the rank."""
        counts, weights = _poisson(self.signal / 2)
        m, x = self.residual_df / 2, (self.rank + more_df) / 2 + counts
        moment = np.prod([self._factor * (m + i) / (x - 1 - i) for i in range(power)], axis=0)
        if self.positive:
            cap = 1 / (1 + self._factor)
            moment = moment * special.betainc(m + power, x - power, cap) + special.betainc(x, m, 1 - cap)
        return float(weights @ moment)

    def chance_of_a_fit(self) -> float:
        """Return the chance that the factor 1 − L is not 0."""
        if not self.positive:
            return 1.0
        counts, weights = _poisson(self.signal / 2)
        below_cap = special.betainc(self.residual_df / 2, self.rank / 2 + counts, 1 / (1 + self._factor))
        return float(weights @ below_cap)


def _poisson(mean: float) -> tuple[Array, Array]:
    """Return counts and weights that average a smooth function over the Poisson law."""
    if mean > POISSON_SHARP:
        return np.array([mean]), np.ones(1)
    reach = 12 * np.sqrt(mean) + 30
    counts = np.arange(np.floor(max(mean - reach, 0)), mean + reach, np.ceil(2 * reach / POISSON_POINTS))
    logs = special.xlogy(counts, mean) - special.gammaln(counts + 1)
    return counts, special.softmax(logs)
