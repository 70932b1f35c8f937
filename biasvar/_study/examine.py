"""The evidence for each of an estimator's checks in one cell."""

import numpy as np

from biasvar._checks.evidence import Evidence, Pivots, mean_and_covariance
from biasvar._checks.losses import LossTest, exact_law, own_laws
from biasvar._claims import RidgeClaim
from biasvar._engine.factored import Factored
from biasvar._engine.outcomes import LOSSES
from biasvar._moments import Scatter, Tally
from biasvar._schema import Array
from biasvar._study.audit import VS_OLS, Audit, bound_scope, path_slices, ridge_in_singular_basis
from biasvar._study.simulated import prefixed
from biasvar.theory._ridge import dominance_margin
from biasvar.theory._rounding import Rounding

# A check cannot pass if rounding blurs more than this share of the designs.
BLURRED_SHARE = 0.1
# A gain counts as measured from this many paired standard errors.
MEASURABLE = 3.0
MARGIN_ROUNDING = 1e-9

DOUBTFUL = (
    "double precision cannot tell: the design's rank or leading directions are in doubt, or the fit overflows"
)
UNRESOLVED = "double precision cannot tell: rounding error hides directions that carry part of the variance"
# Moments show this only by luck while the blocks are few.
REPEATED = "the replicates are not independent: {} block(s) repeat the first one's random numbers"
NO_CLAIM = "the estimator is not affine in y, or makes no claim"


class Examination:
    def __init__(
        self, audit: Audit, name: str, tally: Tally, metrics: dict[str, tuple[Array, Array]]
    ) -> None:
        self.audit, self.name, self.tally, self.metrics = audit, name, tally, metrics
        self.track = audit.tracks[name]
        self.used = tally["mean/pred_error"].count
        self.one_law = bool(audit.facts.fixed and audit.facts.gaussian_noise)
        self.direction_ratios: Array | None = None  # simulated over exact variance, mode by mode

    def evidence(self, replicates: int) -> list[Evidence]:
        size = self.track.fitter.size
        if self.track.fitter.claim is None:
            checks = ("bias", "covariance", "pred_error")
            return [
                Evidence(k, check, NO_CLAIM, standing="no theory") for k in range(size) for check in checks
            ]
        moments, doubtful, unresolved = self._moments()
        prediction = self._loss_test("pred_error", "")
        rows = (
            [row for pair in moments for row in pair] + self._prediction(prediction) + self._bound(prediction)
        )
        failed, audited = replicates - self.used, min(replicates, self.track.audited)
        scope = "" if self.one_law else f" (first {audited:,} replicates, each standardised by its own law)"
        judged, repeats = [], int(self.tally["repeats"].count)
        for row in sorted(rows, key=lambda row: row.point):
            k, caveats = row.point, [row.caveat]
            if row.standing == "no theory":
                judged.append(row)
            elif repeats and row.check == "covariance":
                judged.append(Evidence(k, row.check, REPEATED.format(repeats), p_value=0.0))
            elif self.used[k] < 2:
                judged.append(
                    Evidence(
                        k, row.check, f"{failed[k]:,.0f} of {replicates:,} fits failed", standing="doubtful"
                    )
                )
            elif doubtful[k] > 1 - BLURRED_SHARE:
                judged.append(Evidence(k, row.check, DOUBTFUL, standing="doubtful"))
            else:
                if doubtful[k] + unresolved[k] > BLURRED_SHARE:
                    caveats.append(UNRESOLVED)
                if failed.any():
                    caveats.append(
                        f"{failed[k]:,.0f} fits failed" if failed[k] else "fits failed elsewhere on the path"
                    )
                judged.append(
                    row._replace(finding=row.finding + scope, caveat="; ".join(filter(None, caveats)))
                )
        return judged

    def _moments(self) -> tuple[list[tuple[Evidence, Evidence]], Array, Array]:
        """The evidence on bias and covariance, and the shares of replicates that are doubtful and unresolved."""
        if self.one_law and (factored := self.track.factored):
            rounding = self.audit.fixed[self.name]
            parts = path_slices(factored.size, factored.basis.size)
            root = _square_root(self.tally["scores"].covariance)
            pieces = (
                (part.start, _from_scores(factored, self.tally["scores"], root, rounding, part))
                for part in parts
            )
            doubtful, unresolved = rounding.doubtful[0] * 1.0, rounding.unresolved[0, 0] * 1.0
        else:
            sums = {key: item.value for key, item in prefixed(self.tally, "pivot/").items()}
            doubtful, unresolved, total = sums.pop("blurred")
            doubtful, unresolved, pieces = (
                doubtful / total,
                unresolved / total,
                (piece for piece in [(0, Pivots(**sums))]),
            )
        found, ratios = [], []
        for first, pivots in pieces:
            for bias, covariance in mean_and_covariance(pivots):
                found.append(
                    (bias._replace(point=first + bias.point), covariance._replace(point=first + bias.point))
                )
            squares = np.diagonal(pivots.products, axis1=1, axis2=2) - pivots.sums**2 / pivots.count
            ratios.append(squares / (pivots.count - 1))
        if self.one_law and self.audit.facts.white_noise:
            self.direction_ratios = np.concatenate(ratios)[:, int(self.track.fitter.intercept) :]
        return found, doubtful, unresolved

    def _loss_test(self, loss: str, suffix: str, wanted: Array | None = None) -> LossTest:
        """Of a loss against its exact mean, or with a suffix, of its difference from a rival's against 0."""
        if not self.one_law:
            return own_laws(self.tally[f"loss/{loss}{suffix}"].value)
        own = self.audit.fixed[self.name]
        law, rounding, excess = own.law, own.of_loss(loss)[0, 0], self.metrics[loss + suffix][0]
        rival = self.audit.fixed[self.track.rivals[suffix]] if suffix else None
        if rival:
            rounding = rounding + rival.of_loss(loss)[0, 0]
        else:
            excess = excess - law.metrics[loss][0, 0]
        weights, linear = np.zeros((2, *law.gains.shape[1:]))
        for part in path_slices(len(weights), weights.shape[1] ** 2):
            if wanted is None or wanted[part].any():
                form = (
                    law.form(loss, part) - rival.law.form(loss, slice(None))
                    if rival
                    else law.form(loss, part)
                )
                weights[part], axes = np.linalg.eigh(np.nan_to_num(form.quadratic[0, 0], posinf=0, neginf=0))
                linear[part] = (form.linear[0, 0, :, None] @ axes)[:, 0]
        return exact_law(excess, rounding, weights, linear, self.used)

    def _prediction(self, test: LossTest) -> list[Evidence]:
        p_values = np.minimum(2 * np.minimum(test.too_high, test.too_low), 1)
        noise, (estimate, mcse) = self.audit.facts.test.noise_variance, self.metrics["pred_error"]
        exact = self.audit.fixed[self.name].law.metrics["pred_error"][0, 0] if self.one_law else None
        return [
            Evidence(
                k,
                "pred_error",
                f"the loss is {test.shift[k]:+.2g} standard deviations from theory"
                if exact is None
                else f"{estimate[k] + noise:.6g} ± {mcse[k]:.2g}, and theory has {exact[k] + noise:.6g}",
                p_values[k],
                np.sign(test.shift[k]),
                test.count[k],
                float(test.random[k]),
                test.slack[k],
            )
            for k in range(len(p_values))
        ]

    def _bound(self, prediction: LossTest) -> list[Evidence]:
        claim, facts = self.track.fitter.claim, self.audit.facts
        if VS_OLS not in self.track.rivals:
            return []
        assert isinstance(claim, RidgeClaim)
        law = self.audit.fixed[self.name].law if facts.fixed else None
        scope = bound_scope(facts, claim, law)
        if scope.obstacle:
            reason = f"the bound does not apply: {scope.obstacle}"
            return [Evidence(k, "bound", reason, standing="no theory") for k in range(len(scope.covered))]
        if not scope.covered.any():
            weakest = np.argmax(claim.values) if claim.unit == "df" else np.argmin(claim.values)
            reason = f"every penalty is above the bound, λ = {scope.bound:.6g}, where it promises nothing"
            return [Evidence(int(weakest), "bound", reason, standing="no theory")]
        points = np.flatnonzero(scope.covered).tolist()
        if law and self.audit.fixed[self.track.rivals[VS_OLS]].doubtful.any():
            return [Evidence(k, "bound", DOUBTFUL, standing="doubtful") for k in points]
        margin = dominance_margin(*ridge_in_singular_basis(law))[0] if law else -self.tally["violation"].value
        # A model without coefficients has no `mse`, and is held to the bound by its predictions.
        tests = [
            self._loss_test(loss, VS_OLS, scope.covered) for loss in LOSSES if loss + VS_OLS in self.metrics
        ]
        if not tests:
            return [Evidence(k, "bound", "every fit failed", standing="doubtful") for k in points]
        p_values = np.minimum(len(tests) * np.min([test.too_high for test in tests], axis=0), 1)
        rows = []
        for k in points:
            holds = margin[k] >= -MARGIN_ROUNDING
            gain, mcse = -self.metrics[f"pred_error{VS_OLS}"][0][k], self.metrics[f"pred_error{VS_OLS}"][1][k]
            measured = gain > MEASURABLE * mcse and tests[-1].too_low[k] < 0.5 and tests[-1].random[k]
            finding = (
                f"Error(λ) ⪯ V(0) {'holds' if holds else 'FAILS'} in theory; ridge is {'' if measured else 'not '}"
                f"measurably better than OLS, by {gain:.3g} ± {mcse:.2g} in prediction error"
            )
            # Rounding is weighed against the loss itself: near λ = 0 it would swamp the difference, harmlessly.
            count, random = tests[-1].count[k], float(tests[-1].random[k])
            rows.append(
                Evidence(k, "bound", finding, p_values[k] * holds, 1.0, count, random, prediction.slack[k])
            )
        return rows


def _square_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def _from_scores(
    factored: Factored, scores: Scatter, root: Array, rounding: Rounding, points: slice
) -> Pivots:
    """Standardising is linear, so the mean and a square root of the covariance stand for all replicates."""
    count, deviation = (
        float(scores.count),
        factored.mean_estimate(scores)[points] - rounding.law.mean[0, points],
    )
    rows = (root[:, None] * factored.gains[points]).reshape(-1, len(root)) @ factored.basis.T
    vectors = np.concatenate([deviation[None], rows.reshape(len(root), *deviation.shape)])
    white, stray = (part[0] for part in rounding.standardise(vectors[None], points))
    mean, spread = white[0], white[1:].swapaxes(0, 1)
    products = (count - 1) * (spread.mT @ spread) + count * mean[:, :, None] * mean[:, None]
    resolved, slack = rounding.resolved[0, 0, points], rounding.slack[0, 0, points]
    return Pivots(count * resolved, count * mean, products, slack, stray.max(axis=0))
