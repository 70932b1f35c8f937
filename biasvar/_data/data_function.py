"""The `data` section: one function of the user's returns each whole data set.

This is the second source of data, beside a design with a truth and a family. It is a `Problem` like that one, with a
sampler of its own. All that is known of it in advance comes from a few trial calls (`user_functions.py`).
"""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims.facts import Conditions, NoiseFacts, TestPoints
from biasvar._data.layout import Layout
from biasvar._data.problem import Problem, facts_of
from biasvar._data.sampling import Draws, Family, Sampler, truth_given, varying_constant
from biasvar._data.spec import ProblemSpec
from biasvar._data.streams import generator, global_generators_kept
from biasvar._data.truth import Signal
from biasvar._data.user_functions import SHAPES, DataCalls, TrialRows
from biasvar._errors import RunError, SettingError
from biasvar._schema import Array

STREAM = "data"
# Each data set takes a call of the user's function, so a longer block would be slow to checkpoint and to stop.
LARGEST_BLOCK = 256


@dataclass(frozen=True)
class UnknownResponses(Family):
    """The family of responses that a data function draws. They are scored by squared error, and have no theory."""

    name: str  # the function's
    scored_rows: int  # in each data set
    repeats: bool  # whether y was the same in every trial call

    @property
    def noise(self) -> NoiseFacts:
        reason = "the data come from a function, whose law is unknown"
        return NoiseFacts(sigma=1.0, gaussian=False, unknown=True, no_verdict=reason)

    def noise_share(self, test: TestPoints) -> None:
        return None

    def warnings(self) -> dict[str, str]:
        warning = f"{self.name} gave the same y in every trial call; draw it from the rng that it is given"
        return {"data": warning} if self.repeats else {}

    def test_points(self, layout: Layout, eta: Array) -> TestPoints:
        """Return stand-ins, as many as each data set has. Its responses hold their own noise, so none is added."""
        count = self.scored_rows
        rows = np.arange(count) % len(layout.test.inputs)
        return TestPoints(
            inputs=layout.test.inputs[rows],
            phi=layout.test.phi[rows],
            truth=np.zeros(count),
            weights=np.full(count, 1 / count),
            noise_variance=0.0,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class DataProblem(Problem):
    """A problem whose data sets a user's function returns. Of the truth it may tell θ₀, the coefficients of its X."""

    calls: DataCalls

    @classmethod
    def of_trials(cls, spec: ProblemSpec, layout: Layout) -> "DataProblem":
        """Return the problem as the trial calls behind its layout show it."""
        assert isinstance(layout.population, TrialRows) and layout.population.calls.form
        calls, form = layout.population.calls, layout.population.calls.form
        varies = "theta0" in form.first and form.theta0 is None
        signal = Signal(
            features=layout.features,
            coefficients=np.zeros_like(form.first["theta0"]) if varies else form.theta0,
            on_inputs=spec.truth_on_inputs,
            varies=varies,
        )
        scored_rows = len(form.first.get("y_test", form.first["y"]))
        family = UnknownResponses(calls.function.name, scored_rows, form.repeats)
        return cls(
            spec=spec,
            layout=layout,
            signal=signal,
            family=family,
            facts=facts_of(spec, layout, signal, family),
            knows_truth=False,
            is_tested="y_test" in form.first,
            has_gaps=form.has_gaps,
            drawn_test_rows=scored_rows,
            largest_block=LARGEST_BLOCK,
            calls=calls,
        )

    def sampler(self, rows: int | None = None, stream: str = "") -> Sampler:
        if stream:  # another call might have another θ₀, or other clusters
            raise SettingError("by", "cannot be validation where a function draws the data. Use kfold.")
        return self

    def draw(self, start: int, stop: int) -> Draws:
        """Return replicates `start` to `stop` − 1. The true mean of their responses is unknown, and so NaN."""
        seed = self.spec.seed
        with global_generators_kept():
            sets = [self.calls.draw_replicate(seed, STREAM, number) for number in range(start, stop)]
        stacked = {name: np.array([each[name] for each in sets]) for name in SHAPES if name in sets[0]}
        steps = stacked["theta0"][:, None] if self.signal.varies else None
        mark = generator(seed, STREAM, start).random(2).sum()

        def as_draws(inputs: Array, y: Array) -> Draws:
            phi = self.layout.features.apply(inputs)
            given = Conditions(inputs=inputs, phi=phi, mean=np.full(y.shape, np.nan), steps=steps)
            return Draws(
                conditions=given, y=y[:, None], truth=truth_given(self.facts.truth, given), mark=mark
            )

        draws = as_draws(stacked["X"], stacked["y"])
        if constant := varying_constant(self.layout, draws.conditions.phi):
            raise RunError(
                f"data: {constant} was constant in every trial call, but varies now. Make that commoner."
            )
        return replace(
            draws,
            further=[{name: array for name, array in each.items() if name not in SHAPES} for each in sets],
            test=as_draws(stacked["X_test"], stacked["y_test"]) if self.is_tested else None,
        )
