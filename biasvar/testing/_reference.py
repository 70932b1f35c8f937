"""Hold a model to another implementation, which need not be affine in y or have any theory."""

from collections.abc import Sequence

import numpy as np

from biasvar._errors import InputError
from biasvar._schema import Array
from biasvar.testing._designs import noisy_responses, query_rows, responses
from biasvar.testing._model import CodeUnderTest
from biasvar.testing._trials import (
    DOES_NOT_WORK,
    LEFT_OVER,
    MAX_ROUNDING,
    NEARLY_RIGHT,
    ROUNDING_UNIT,
    PredictionTrial,
    Trial,
    assert_passed,
    early_stop_hint,
    stated_uncertainty,
    why_broken,
)
from biasvar.theory._svd import directions

# From a faint noise to one that drowns the signal, so that a model which tunes makes many different choices.
NOISE = np.geomspace(0.1, 30, 12)


class ReferenceTrial(PredictionTrial):
    """A trial of a model against a reference that is fitted to the same responses."""

    def __init__(
        self, model: CodeUnderTest, reference: CodeUnderTest, name: str, phi: Array, tolerance: float
    ) -> None:
        rows, usual = query_rows(phi, between=True), responses(phi)
        y = model.coded(np.vstack([usual[:-1], noisy_responses(phi, NOISE), usual[-1:]]))
        self.reference = theirs = reference.fits(phi, y, rows)
        assert theirs.predictions is not None and theirs.theta is not None
        expected, lengths = theirs.predictions[0, :, 0], np.linalg.norm(y, axis=-1)
        sizes = np.ones(len(y)) if why_broken(theirs) else np.linalg.norm(expected, axis=-1)
        # A fit that happens to be near 0 is measured against a typical one.
        units = np.maximum(sizes, np.median(sizes / lengths) * lengths)
        s = directions(phi[None]).s[0]
        condition = (s[0] / s[s > 0][-1]) ** 2 if s[0] else 1.0
        super().__init__(
            name,
            phi,
            rows,
            model.fits(phi, y, rows),
            expected=expected,
            theta=theirs.theta[0, :, 0],
            units=np.where(units > 0, units, lengths),
            allowed=tolerance + min(ROUNDING_UNIT * condition, MAX_ROUNDING),
        )

    @property
    def is_overdetermined(self) -> bool:
        """Whether the design has full rank and leaves residuals, even beside an intercept."""
        n, p = self.phi.shape
        return bool(directions(self.phi[None], True).full_rank[0]) and n > p + 1


def assert_agrees(
    model: CodeUnderTest,
    reference: CodeUnderTest,
    matrices: dict[str, Array],
    tolerance: float,
    *,
    weighs: bool,
) -> dict[str, float]:
    """Assert that the two agree in their fits, in any standard errors, and with weights if the model `weighs`."""
    __tracebackhide__ = True
    headline = f"{model.name} differs from the reference {reference.name}"
    trials = [ReferenceTrial(model, reference, name, phi, tolerance) for name, phi in matrices.items()]
    for trial in trials:
        if broken := why_broken(trial.reference):
            raise InputError(f"reference: on the design {trial.name}, {broken}. (designs= chooses others.)")
    errors = assert_passed(trials, headline, lambda: _likely_cause(trials))
    uncertain = [
        Trial(
            trial.name, trial.phi, trial.uncertainty_error(stated_uncertainty(trial.reference)), trial.allowed
        )
        for trial in trials
        if trial.is_overdetermined
    ]
    assert_passed(
        uncertain,
        f"In its standard errors, {headline}",
        lambda: "the fits agree, but se or the limits do not",
    )
    if weighs:
        weighted = [
            ReferenceTrial(model.weighted(len(phi)), reference.weighted(len(phi)), name, phi, tolerance)
            for name, phi in matrices.items()
        ]
        weighted = [trial for trial in weighted if not why_broken(trial.reference)]
        if not all(trial.fits.error for trial in weighted):
            assert_passed(weighted, f"With sample_weight, {headline}", lambda: _likely_cause(weighted))
    return errors


def _likely_cause(trials: Sequence[ReferenceTrial]) -> str:
    """Return why a model differs from its reference."""
    wrong = [trial for trial in trials if trial.predicts_wrongly]
    if not wrong:
        only_breaks = all(trial.passed or trial.remark for trial in trials)
        return DOES_NOT_WORK if only_breaks else "the predictions agree, but coef_ does not"
    errors = [trial.mismatch for trial in wrong]
    if np.median(errors) < NEARLY_RIGHT and max(errors) < 10 * NEARLY_RIGHT:
        return f"the two differ only slightly. {early_stop_hint(max(errors))}"
    for who, fitted in (("model", "predictions"), ("reference", "expected")):
        if any(trial.gap_between_repeats(getattr(trial, fitted)) > trial.allowed for trial in wrong):
            return f"the {who} is random: two fits to the same data differ. Fix its seed"
    full = [trial for trial in trials if trial.is_overdetermined]
    if full and all(trial.passed for trial in full):
        others = [trial.name for trial in trials if trial.passed]
        return f"they differ only without full column rank. If that is no fault, pass designs={others}"
    return _pattern(wrong)


def _pattern(wrong: Sequence[ReferenceTrial]) -> str:
    """Describe where the differences from the reference lie."""
    gaps = {trial: trial.predictions - trial.expected for trial in wrong}

    def vanish(rest: dict[ReferenceTrial, Array]) -> bool:
        return all(trial.size_of(each) <= LEFT_OVER * trial.mismatch for trial, each in rest.items())

    if vanish({trial: each - each[:, -1:] for trial, each in gaps.items()}):
        return "the slopes agree, but the intercepts do not"
    if vanish({trial: each[:, : len(trial.phi)] for trial, each in gaps.items()}):
        return "they agree at the training rows, but not elsewhere"
    agree = np.concatenate(
        [np.linalg.norm(each, axis=-1) <= trial.allowed * trial.units for trial, each in gaps.items()]
    )
    if agree.any():
        return (
            f"they agree on {agree.sum()} of {len(agree)} responses there, "
            "as when they tune or select by different rules, or break ties differently"
        )
    has_intercept, reference_has = (
        np.abs(each[:, -1]).max() > wrong[0].allowed for each in (wrong[0].predictions, wrong[0].expected)
    )
    if has_intercept != reference_has:
        return f"only the {'model' if has_intercept else 'reference'} fits an intercept"
    return "they differ on every response, so they are not the same estimator. Compare their penalties and scaling"
