"""The `claim` of outside code: a built-in estimator whose theory it must meet, or just `affine`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from biasvar._claims.sparse import stated_optimum
from biasvar._claims.statements import WrittenClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import Estimator
from biasvar._estimators.fitter import Context, Fitter
from biasvar._estimators.outside.departures import MAX_ERROR
from biasvar._estimators.registry import BUILT_IN
from biasvar._estimators.smoothers.predicting import InputSmoother
from biasvar._schema import Positive, by_kind, plain_word


class Affine(Estimator):
    """The model is affine in y. Its own weights are found by probing, and give its exact values."""

    kind: Literal["affine"]
    # How far a fit may depart from the weights besides rounding, in standard deviations of the fit.
    tolerance: Annotated[Positive, Field(le=MAX_ERROR)] = 1e-4
    needs_trial = True


def spelled_out(claim: Any) -> Any:
    """The word `affine` is short for {kind: affine}."""
    return {"kind": "affine"} if isinstance(claim, str) and plain_word(claim) == "affine" else claim


if TYPE_CHECKING:
    ClaimSpec = Estimator
else:
    _Kinds = by_kind(*BUILT_IN, Affine)
    ClaimSpec = Annotated[
        _Kinds, BeforeValidator(spelled_out, json_schema_input_type=_Kinds | Literal["affine"])
    ]


def claimed_fitter(claim: Estimator | None, context: Context, size: int) -> Fitter | None:
    """The claimed estimator, made ready for the same problem as outside code whose path has this size.

    There is none for `affine`, whose weights are found once the outside code is ready itself.
    """
    if claim is None:
        return None
    for key in ("features", "tune", "interval"):
        if getattr(claim, key) is not None:
            raise SettingError(f"claim.{key}", "belongs to the estimator, not to its claim. Move it up.")
    if isinstance(claim, Affine):
        return None
    if isinstance(claim, InputSmoother) and not context.features_are_inputs:
        raise SettingError(
            "claim.kind",
            f"{claim.kind} sees the inputs, but outside code sees the features, and here they differ. "
            "Give this estimator features: {kind: inputs}, or use claim: affine.",
        )
    try:
        claimed = claim.prepare(replace(context, claimed=True))
    except SettingError as error:
        raise SettingError(f"claim.{error.key}", error.problem) from None
    if claimed.claim is None and stated_optimum(claimed.statements) is None:
        raise SettingError("claim.kind", f"{claim.kind} is not affine in y and has no theory. Remove claim.")
    if claimed.size != size:
        raise SettingError("claim", f"has {claimed.size} path values, but the model has {size}. Match them.")
    # Outside code may well solve through ΦᵀΦ.
    lenient = claimed.claim and replace(claimed.claim, normal_equations=True)
    return replace(
        claimed, claim=lenient, statements=(*claimed.statements, WrittenClaim(text=_in_words(claim)))
    )


def _in_words(claim: Estimator) -> str:
    """Return a claim's kind and settings, as in "ridge with alpha: 6". Grids and matrices are left out."""
    settings = [
        f"{key}: {'…' if isinstance(value, list | tuple | dict) else value}"
        for key, value in claim.dump().items()
        if key != "kind" and {key, "lam" if key == "lambda" else key} & claim.model_fields_set
    ]
    return f"{claim.kind} with {', '.join(settings)}" if settings else claim.kind
