"""A plain function `f(X, y, **params)` as an estimator.

It is tried on a few data sets before the run, which shows what it returns, whether it draws from the global
generators, and whether its fits pass through the origin. One that does gets centred data if the intercept is free.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from biasvar._data.streams import drew_globally_since, fresh_copy, seed_globally, seeded_globally
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, PreparedEstimator
from biasvar._estimators.batch import level_of
from biasvar._estimators.outside.answers import (
    NEGLIGIBLE_GAP,
    Answer,
    AnswerForm,
    predictions_of,
    read_answer,
)
from biasvar._estimators.outside.base import Outside, made_up_data, prepare_claim
from biasvar._estimators.outside.fitting import as_given, one_by_one
from biasvar._schema import Array
from biasvar._user_code import parameters as numbers
from biasvar._user_code.functions import Function, UserFunction, WrongReturn, with_own_line


class FunctionEstimator(Outside):
    """Your own f(X, y, **params), called on Φ in each replicate. It gets a generator if it has a parameter `rng`."""

    kind: Literal["function"]
    function: Function
    """A function that returns coefficients, a function that predicts, or a mapping. In YAML, give its dotted name."""
    intercept: bool | None = None
    """Whether a fit through the origin gets centred data. By default it does if the study frees the intercept."""
    needs_trial = True

    def prepare(self, context: Context) -> PreparedEstimator:
        assert context.trial
        # The further arrays of a data function that it has a parameter for.
        further = context.trial.designs.further(0)
        wanted = {name: each[()] for name, each in further.items() if self.function.takes(name)}

        def attempt(changes: dict[str, Any]) -> numbers.AttemptResult:
            data = made_up_data(context.n, context.p, context.designs.constant, context.loss)
            return self.rehearse(wanted | self.params | changes, (), *data)

        points, path = self.varied(context.name, attempt)
        calls = [replace(self._call(self.params | changes), wanted=tuple(wanted)) for changes in points]
        with seeded_globally(0):
            outputs, through_origin = self._tried(calls, context)
            draws_globally = drew_globally_since(0)
        claimed = prepare_claim(self.claim, context, len(calls))
        centres = through_origin and self._frees_intercept(context, claimed)
        if centres and context.loss.is_discrete:
            raise SettingError(
                "function",
                f"{self.function.name} returns no intercept, though the study has one, and under this family "
                "centring the data cannot supply it. Return {'coef': …, 'intercept': …}, or set intercept: false.",
            )
        if centres and outputs.functions:
            raise SettingError(
                "function",
                f"{self.function.name} would get centred data, to which the functions that it returns would then "
                "refer. Have it fit and return an 'intercept', or set intercept: false.",
            )
        prepared = one_by_one(
            [
                replace(call, expected=outputs, draws_globally=draws_globally, centres=centres)
                for call in calls
            ],
            replace(outputs, intercept=True) if centres else outputs,
            context,
            path=path,
            claimed=claimed,
            user_code=(self.function, [call.params for call in calls]),
        )
        if outputs.extras.get("df") == ():  # it does not know of an intercept that centring gives it
            prepared = replace(prepared, df=lambda batch, fits: fits.extras["df"] + centres)
        # A function may take no longer than scoring it does, so more fits share the cost of a batch.
        return replace(prepared, execution=replace(prepared.execution, single_fits=64))

    def rehearse(
        self, params: Mapping[str, Any], allowed: tuple[str, ...], phi: Array, y: Array
    ) -> numbers.AttemptResult:
        with seeded_globally(0), warnings.catch_warnings(action="ignore"):
            try:
                answer = self._call(params)(phi.copy(), y.copy(), 0)
                return numbers.AttemptResult(
                    output=predictions_of(answer, phi) if answer.predict else answer.coef
                )
            except (TypeError, IndexError) as error:  # as when 2.5 is used to count or to index
                return numbers.AttemptResult(refusal=with_own_line(error))
            except Exception:
                return numbers.AttemptResult()

    def _frees_intercept(self, context: Context, claimed: PreparedEstimator | None) -> bool:
        """Return whether the function is to have a free intercept that its columns do not give it already."""
        wanted = context.free_intercept if self.intercept is None else self.intercept
        if not wanted or context.designs.constant or (claimed and not claimed.intercept):
            return False
        # Columns that sum to a constant, as B-splines do, would become collinear if they were centred.
        return not context.rank(True) < context.rank(False) < context.n

    def _call(self, params: Mapping[str, Any]) -> "_Call":
        """Return the call of the function with these parameters, each number in the form that it is to get."""
        given = {}
        for name, value in params.items():
            number = value.value if isinstance(value, numbers.Verbatim) else numbers.alone(value)
            given[name] = numbers.as_declared(self.function.function, name, number)
        return _Call(
            function=self.function, params=given, takes_rng=self.function.takes("rng") and "rng" not in given
        )

    def _tried(self, calls: list["_Call"], context: Context) -> tuple[AnswerForm, bool]:
        """Return what the function returns, and whether its fits all pass through the origin.

        A data set may defeat it, so it gets several.
        """
        assert context.trial
        name, trial = self.function.name, context.trial
        found, through_origin, first_error = None, True, ""
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for design, response in np.ndindex(trial.y.shape[:2]):
                phi, y = trial.designs.phi[design], as_given(trial.y[design, response], context.loss)
                for call in calls:
                    try:
                        given = replace(call, expected=found).given(trial.designs.further(design))
                        answer = given(phi.copy(), y.copy(), 0)
                        if answer.predict:  # on other rows than its own, or fitted values would pass
                            predictions_of(answer, np.vstack([phi, phi[:1]]))
                        found = AnswerForm.of(answer)
                        through_origin &= _is_through_origin(answer, phi)
                    except WrongReturn as mistake:
                        raise SettingError("function", f"{name} {mistake}") from None
                    except Exception as error:
                        first_error = first_error or with_own_line(error)
                if found:
                    return found, through_origin
        raise SettingError(
            "function",
            f"{name} raised in every trial call: {first_error}. It is called as {name}(X, y, **params), "
            f"with X of shape ({context.n}, {context.p}).",
        )


def _is_through_origin(answer: Answer, phi: Array) -> bool:
    """Return whether a fit is Φθ for some θ, with no intercept, even if it only predicts."""
    if answer.intercept is not None or not answer.predict:
        return answer.intercept is None
    try:
        phi = np.nan_to_num(phi)
        rows = np.vstack([phi, -phi[:1], np.eye(phi.shape[1])])
        predictions = predictions_of(answer, rows)
    except Exception:  # a linear fit can predict anywhere
        return False
    theta = predictions[-phi.shape[1] :]
    return bool((np.abs(rows @ theta - predictions) <= NEGLIGIBLE_GAP * np.abs(rows) @ np.abs(theta)).all())


@dataclass(frozen=True, kw_only=True)
class _Call:
    """One point of a function's path: called with Φ, y and a seed, it makes one fit."""

    function: UserFunction
    params: dict[str, Any]
    takes_rng: bool
    wanted: tuple[str, ...] = ()
    draws_globally: bool = False  # seeding costs as much as a small fit, so others are seeded by the batch
    expected: AnswerForm | None = None
    centres: bool = False  # it frees the intercept, by fitting centred data

    def given(self, further: Mapping[str, Array]) -> "_Call":
        """Return the call with those of a data set's further arrays that it wants. A single number is given as one."""
        return replace(self, params={name: further[name][()] for name in self.wanted} | self.params)

    def __call__(self, phi: Array, y: Array, seed: int) -> Answer:
        if not self.centres:
            return self._answer(phi, y, seed)
        centre, level = np.nanmean(phi, axis=0), level_of(y, intercept=True)
        answer = self._answer(phi - centre, y - level, seed)
        return replace(
            answer,
            intercept=None if answer.coef is None else level - centre @ answer.coef,
            predict=answer.predict and (lambda rows: level + predictions_of(answer, rows - centre)),
        )

    def _answer(self, phi: Array, y: Array, seed: int) -> Answer:
        """Call the function on exactly these data, and refuse an answer of another form than its first."""
        # Copied, so that a function that changes a list or an array among them cannot reach later fits.
        params = fresh_copy(self.params, seed) if self.params else {}
        if self.draws_globally:
            seed_globally(seed)
        if self.takes_rng:
            params["rng"] = np.random.default_rng(seed)
        answer = read_answer(self.function.function(phi, y, **params), phi.shape[1])
        if self.expected and AnswerForm.of(answer) != self.expected:
            raise WrongReturn(f"{AnswerForm.of(answer)} this time", f"{self.expected}, as in its first call")
        return answer
