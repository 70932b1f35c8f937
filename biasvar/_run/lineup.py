"""A cell's estimators, made ready for its problem and paired with their rivals."""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._checks.registry import CHECKS
from biasvar._config import Settings
from biasvar._engine.scoring import Scoring, test_triangle
from biasvar._engine.subject import BASELINE
from biasvar._engine.supply import VALIDATION_STREAM, batch_of
from biasvar._errors import SettingError
from biasvar._estimators import Context, Designs, Estimator, Fitter
from biasvar._estimators.intervals.wrapping import with_interval
from biasvar._estimators.tuning.judges import ByOracle
from biasvar._estimators.tuning.wrapping import tuned
from biasvar._lazy import Memo
from biasvar._problems import Problem, Sampler
from biasvar._problems.own_features import seen_by, with_features, with_sampled_points
from biasvar._run.layouts import Layouts
from biasvar._run.memory import footprints
from biasvar._run.own_weights import prepared
from biasvar._run.problems import make_problem, trial_draws


@dataclass(frozen=True, kw_only=True)
class Entrant:
    """A fitter, with the problem in the features that it sees."""

    fitter: Fitter
    problem: Problem
    designs: Designs  # the fixed design, or one that is typical of the random ones


@dataclass(frozen=True, kw_only=True)
class Lineup:
    settings: Settings
    problem: Problem
    designs: Designs
    entrants: dict[str, Entrant]  # the config's, and then any that a check adds as a rival
    rivals: dict[str, dict[str, str]]  # for each of the config's estimators: from a role to an entrant's name

    @property
    def listed(self) -> dict[str, Entrant]:
        return {name: self.entrants[name] for name in self.settings.estimators}


def line_up(
    settings: Settings, baseline: str | None, allowed_modules: tuple[str, ...], layouts: Layouts
) -> Lineup:
    stage = _Stage(settings, allowed_modules, layouts)
    entrants = {name: stage.entrant(name, spec) for name, spec in settings.estimators.items()}
    if baseline and (size := entrants[baseline].fitter.size) > 1:
        raise SettingError("baseline", f"{baseline} has {size} path values. Name an estimator with one.")
    rivals = {name: {BASELINE: baseline} if baseline else {} for name in settings.estimators}
    for name, check in ((name, check) for name in settings.estimators for check in CHECKS):
        for role, spec in check.rivals(entrants[name].fitter).items():
            spec = spec.model_copy(update={"features": settings.estimators[name].features})
            rivals[name][role] = rival = stage.name_of(spec)
            if rival not in entrants:
                entrants[rival] = stage.entrant(rival, spec)
    return Lineup(
        settings=settings,
        problem=stage.problem,
        designs=stage.context.designs,
        entrants=entrants,
        rivals=rivals,
    )


class _Stage:
    """Prepares estimators for one cell. Those with the same features share their design and its factors."""

    def __init__(self, settings: Settings, allowed_modules: tuple[str, ...], layouts: Layouts) -> None:
        self._settings, self._allowed_modules, self._layouts = settings, allowed_modules, layouts
        self._views, self._contexts, self.problem = (
            Memo(),
            Memo(),
            make_problem(settings, layouts.of(settings)),
        )
        self.context = self._context(self.problem)

    def name_of(self, rival: Estimator) -> str:
        """That of a listed estimator which makes the same fits, or else one that no config can use."""
        wanted = rival.essence(self.context)
        listed = ((name, spec) for name, spec in self._settings.estimators.items() if spec.kind == rival.kind)
        return next(
            (name for name, spec in listed if spec.essence(self.context) == wanted), f"unlisted {wanted}"
        )

    def entrant(self, name: str, spec: Estimator) -> Entrant:
        try:
            problem = self._view(spec)
            context = replace(self._context(problem), name=name, tuned=spec.tune is not None)
            fitter = self._fitter(spec, context, problem)
            if fitter.predicts and not fitter.has_coefficients:
                sampled = self._views.get(
                    (with_sampled_points, problem), lambda: with_sampled_points(problem)
                )
                if sampled is not problem:
                    problem, fitter = sampled, self._fitter(spec, context, sampled)
            size = footprints.of_estimators(self._settings, [(problem, fitter)])
            size.require_within_limit(
                "", "Use fewer rows, test points, path values, folds, candidates or features."
            )
        except SettingError as error:
            raise SettingError(f"estimators.{name}.{error.key}".rstrip("."), error.problem) from None
        return Entrant(fitter=fitter, problem=problem, designs=context.designs)

    def _view(self, spec: Estimator) -> Problem:
        if spec.features:
            size = footprints.of_problem(self._settings.model_copy(update={"features": spec.features}))
            size.require_within_limit("features", "Use fewer of them.")
        return self._views.get(spec.features, lambda: with_features(self.problem, spec.features))

    def _fitter(self, spec: Estimator, context: Context, problem: Problem) -> Fitter:
        if spec.needs_trial or (spec.claimed and spec.claimed.needs_trial):
            draws = seen_by(problem, trial_draws(self.problem))
            context = replace(context, trial=batch_of(draws, problem, context.designs, 0))
        # A check's defaults may depend on θ₀, which a tuned estimator's candidates must not.
        if spec.tune is None:
            for check in CHECKS:
                spec = check.with_defaults(spec, context, problem)
            return with_interval(prepared(spec, context, problem), spec, context)
        fitter, oracle = prepared(spec, context, problem), None
        if spec.tune.by == "oracle":
            oracle = ByOracle(Scoring(problem, fitter, test_triangle(problem.facts)).true_error)
        fitter = tuned(fitter, spec.tune, context, oracle)
        if fitter.validation_rows:
            self._require_further_rows(fitter.validation_rows)
        return with_interval(fitter, spec, context)

    def _require_further_rows(self, rows: int) -> None:
        try:
            Sampler(self.problem, rows=rows, stream=VALIDATION_STREAM)
        except SettingError as error:
            raise SettingError("tune.size", error.problem) from None

    def _context(self, problem: Problem) -> Context:
        layout = problem.layout
        return self._contexts.get(
            problem,
            lambda: Context(
                name="",
                n=problem.n,
                p=problem.p,
                sigma=problem.sigma,
                designs=self._layouts.designs(layout),
                random=problem.random,
                degrees=layout.features.degrees,
                features_are_inputs=np.array_equal(layout.train.phi, layout.train.inputs),
                free_intercept=problem.spec.free_intercept,
                seed=problem.spec.seed,
                problem_seed=problem.spec.fixed_seed,
                keeps_predictors=bool(self._settings.own_metrics),
                allowed_modules=self._allowed_modules,
            ),
        )
