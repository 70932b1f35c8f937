"""The `data` section: one function of the user's returns each whole data set.

It fills the places of the three sections that it replaces. `DataDesign` is the design, whose layout comes from a
few trial calls. `Signal.of_data` gives what is known of θ₀, and `UnknownResponses` is the family.
`sampling.py` then calls the function once for each replicate.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict

from biasvar._claims import Conditions, FamilyFacts, NoiseFacts, TestPoints
from biasvar._data.designs import Design
from biasvar._data.loss import SQUARED_ERROR, Loss
from biasvar._data.populations import Population, Rule
from biasvar._data.streams import generator, global_generators_kept
from biasvar._data.user_functions import Params, UserCalls, real_numbers
from biasvar._errors import RunError, SettingError
from biasvar._schema import MAX_MAGNITUDE, Array, Spec
from biasvar._user_code.functions import Function, described

TRIAL_CALLS = 32
# The arrays that have a meaning of their own, with the letters of their shapes.
SHAPES = {"X": "np", "y": "n", "theta0": "p", "X_test": "mp", "y_test": "m"}
# A metric's `data` has these already, or an estimator's function gets them from elsewhere.
RESERVED = ("x", "phi", "truth", "sigma", "x_test", "phi_test", "truth_test", "rng")

DataSet = dict[str, Array]


class DataSection(Spec):
    """The data set that a user's f(rng, **params) returns, in place of design, truth and noise."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    function: Function
    """A function that returns a mapping with `X` and `y`, and optionally `theta0`, `X_test`, `y_test` and further
    arrays. In YAML, give its dotted name."""
    params: Params | None = None
    """Further keyword arguments for the function."""


class DataCalls(UserCalls):
    """A user's data function. It returns a mapping with `X` and `y`, and whatever else it likes."""

    section, signature = "data", "f(rng, **params)"

    def draw(self, source: np.random.Generator) -> DataSet:
        """Call the function, and return new arrays whose shapes suit each other."""
        returned = self.called(source)
        if not (isinstance(returned, Mapping) and "X" in returned and "y" in returned):
            found = f"the keys {list(returned)}" if isinstance(returned, Mapping) else described(returned)
            raise self.fault(f"returned {found}. Return a mapping with 'X' and 'y'.")
        if ("X_test" in returned) != ("y_test" in returned):
            raise self.fault("returned only one of 'X_test' and 'y_test'. Return both.")
        sizes: dict[str, int] = {}
        data = {name: self._numbers(name, returned[name], sizes) for name in SHAPES if name in returned}
        for name in returned.keys() - data.keys():
            if not (isinstance(name, str) and name.isidentifier()) or name in RESERVED:
                raise self.fault(
                    f"returned the key {name!r}. Use a plain word other than {', '.join(RESERVED)}."
                )
        return data | {name: self._further(name, each) for name, each in returned.items() if name not in data}

    def _numbers(self, name: str, value: Any, sizes: dict[str, int]) -> Array:
        """Return one of the `SHAPES`. `sizes` holds what the arrays before it have shown of n, p and m."""
        values, letters = real_numbers(value), SHAPES[name]
        expected = ", ".join(str(sizes.get(letter, letter)) for letter in letters)
        if (
            values is None
            or values.ndim != len(letters)
            or not values.size
            or values.shape != tuple(map(sizes.setdefault, letters, values.shape))
        ):
            shape = f"({expected}{',' * (len(letters) == 1)})"
            raise self.fault(
                f"returned {described(value)} under '{name}'. Return numbers in the shape {shape}."
            )
        allowed = (np.abs(values) <= MAX_MAGNITUDE) | (np.isnan(values) & name.startswith("X"))
        if not allowed.all():
            raise self.fault(
                f"returned the value {values[~allowed][0]:g} under '{name}'. Return finite numbers, up to "
                f"{MAX_MAGNITUDE:g}. Only X and X_test may hold NaN."
            )
        return values

    def _further(self, name: str, value: Any) -> Array:
        try:
            return np.array(value)
        except ValueError:  # a ragged list
            raise self.fault(f"returned {described(value)} under '{name}'. Return an array.") from None

    def trials(self, count: int = TRIAL_CALLS) -> list[DataSet]:
        """Return data sets that are drawn before the run. No seed of the study enters them."""
        with global_generators_kept():
            return [self.draw(generator(0, "trial", call)) for call in range(count)]


@dataclass(frozen=True, kw_only=True)
class DataForm:
    """What the trial calls showed of a data function. Every replicate must keep to it."""

    calls: DataCalls
    first: DataSet
    theta0: Array | None  # if it was the same in every trial
    has_gaps: bool  # whether X or X_test held NaN
    repeats: bool  # whether y was the same in every trial

    @classmethod
    def of(cls, calls: DataCalls) -> "DataForm":
        """Try the function, and refuse one whose numbers would depend on the worker."""
        trials = calls.trials()
        first, (again,) = trials[0], calls.trials(1)
        if not all(np.array_equal(first[name], again[name], equal_nan=True) for name in ("X", "y")):
            raise calls.not_repeatable()

        def is_constant(name: str) -> bool:
            return name in first and all(np.array_equal(each.get(name, ()), first[name]) for each in trials)

        form = cls(
            calls=calls,
            first=first,
            theta0=first["theta0"] if is_constant("theta0") else None,
            has_gaps=any(map(_has_gaps, trials)),
            repeats=is_constant("y"),
        )
        for each in trials:
            form.require_like_trials(each)
        return form

    @property
    def further(self) -> tuple[str, ...]:
        """The names of the arrays that have no meaning of their own."""
        return tuple(name for name in self.first if name not in SHAPES)

    def require_like_trials(self, data: DataSet) -> None:
        """Refuse a data set that the plan made from the trials does not suit."""
        fault, first = self.calls.fault, self.first
        if data.keys() != first.keys():
            raise fault(
                f"returned {list(data)}, but {list(first)} at first. Return the same keys every time."
            )
        for name in SHAPES.keys() & data.keys():
            if data[name].shape != first[name].shape:
                shapes = f"{data[name].shape}, but {first[name].shape} at first"
                raise fault(f"returned '{name}' in the shape {shapes}. Keep to one shape.")
        rare = f"in none of its {TRIAL_CALLS} trial calls. Make that commoner, or leave it out."
        if self.theta0 is not None and not np.array_equal(data["theta0"], self.theta0):
            raise fault(f"changed theta0, which it did {rare}")
        if not self.has_gaps and _has_gaps(data):
            raise fault(f"returned NaN, which it did {rare}")

    def replicate(self, seed: int, stream: str, number: int) -> DataSet:
        """Return a replicate's data set. Call it within `global_generators_kept`."""
        try:
            data = self.calls.draw(generator(seed, stream, number))
            self.require_like_trials(data)
        except SettingError as error:
            raise RunError(f"replicate {number} cannot be drawn. {error}") from None
        return data


def _has_gaps(data: DataSet) -> bool:
    return any(np.isnan(data[name]).any() for name in ("X", "X_test") if name in data)


class DataDesign(Design):
    """The rows of a data function's X. A config cannot name this kind: `ProblemSpec` makes it of `data`."""

    kind: Literal["function"] = "function"
    sampling: Literal["random"] = "random"
    function: Function
    params: Params | None = None

    can_be_redrawn = True
    has_density = False

    @property
    def calls(self) -> DataCalls:
        return DataCalls(self.function, self.params)

    @property
    def shape(self) -> tuple[int, int]:
        n, dim = self.calls.trials(1)[0]["X"].shape
        return n, dim

    def population(self, seed: int) -> Population:
        DataForm.of(self.calls)
        rows = np.ma.masked_invalid(np.concatenate([each["X"] for each in self.calls.trials()]))
        return _TrialRows(dim=rows.shape[1], rows=rows.filled(rows.mean(axis=0).filled(0)))


@dataclass(frozen=True)
class _TrialRows(Population):
    """The rows of the trial calls, with means for any gaps. They only place default grids and features."""

    rows: Array

    def points(self, degree: int, polynomial: bool, seed: int) -> Rule:
        return Rule.given(self.rows)

    def extent(self, drawn: Array | None) -> Array:
        return self.rows


@dataclass(frozen=True)
class UnknownResponses:
    """The family of responses that a data function draws. They are scored by squared error, and have no theory."""

    form: DataForm

    @property
    def losses(self) -> tuple[Loss, ...]:
        return (SQUARED_ERROR,)

    @property
    def facts(self) -> FamilyFacts:
        return FamilyFacts()

    @property
    def noise(self) -> NoiseFacts:
        reason = "the data come from a function, whose law is unknown"
        return NoiseFacts(sigma=1.0, gaussian=False, unknown=True, no_verdict=reason)

    @property
    def warnings(self) -> tuple[str, ...]:
        name = self.form.calls.function.name
        warning = f"{name} gave the same y in every trial call; draw it from the rng that it is given"
        return (warning,) if self.form.repeats else ()

    def mean(self, inputs: Array, eta: Array) -> Array:
        return eta

    def conditions(self, inputs: Array, phi: Array, eta: Array) -> Conditions:
        return Conditions(inputs=inputs, phi=phi, mean=eta)

    def test_points(self, layout: Any, eta: Array) -> TestPoints:
        """Return stand-ins, as many as each data set has. Its responses hold their own noise, so none is added."""
        count = len(self.form.first.get("y_test", self.form.first["y"]))
        rows = np.arange(count) % len(layout.test.inputs)
        return TestPoints(
            inputs=layout.test.inputs[rows],
            phi=layout.test.phi[rows],
            truth=np.zeros(count),
            weights=np.full(count, 1 / count),
            noise_variance=0.0,
        )

    def responses(self, seed: int, stream: str, rows: int) -> Any:
        raise SettingError("data", "draws its own responses, so biasvar cannot draw further ones.")
