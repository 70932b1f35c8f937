"""A cell's estimators, made ready for its problem and paired with their rivals."""

import warnings
from dataclasses import replace

import numpy as np

from biasvar._checks.ridge_bound import rivals_for_bound
from biasvar._claims.estimators import Affinity, Finding, Probed
from biasvar._config import Settings
from biasvar._data import Draws, Problem, ProblemSpec, Sampler
from biasvar._data.layout import Layout
from biasvar._data.own_features import seen_by, with_features, with_sampled_points
from biasvar._data.signal import FittedTruth, truth_columns
from biasvar._errors import SettingError
from biasvar._estimators import OLS, Batch, Context, Designs, Estimator, PreparedEstimator
from biasvar._estimators.intervals import with_interval
from biasvar._estimators.outside.base import Affine
from biasvar._estimators.outside.probing import Places, probe
from biasvar._estimators.outside.seeding import seeded_globally
from biasvar._estimators.ridge_rules import residual_variance
from biasvar._estimators.tuned_ridge import TunedRidge
from biasvar._estimators.tuning import ByOracle, tuned
from biasvar._lazy import Memo
from biasvar._metrics.own import arguments_of
from biasvar._metrics.registry import METRICS, on_request
from biasvar._metrics.scoring import scoring_for
from biasvar._metrics.subject import BASELINE, Detail, FurtherMetrics, Subject
from biasvar._results.variables import MetricInfo
from biasvar._schema import Span, suggestion
from biasvar._simulate import memory
from biasvar._simulate.batches import VALIDATION_STREAM, DataSource, batch_of
from biasvar._simulate.default_penalties import with_default_penalties
from biasvar._simulate.threads import single_threaded
from biasvar._user_code.functions import UserFunction, WrongReturn, numbers_from, with_own_line

# Cells that differ only in their truth, noise or estimators share their design and its factors.


class Layouts:
    """Those of one study."""

    def __init__(self) -> None:
        self._layouts = Memo()
        self._designs: dict[int, tuple[Layout, Designs]] = {}  # by id, which holding the layout keeps unique

    def of(self, spec: ProblemSpec) -> Layout:
        if spec.design.kind == "function":  # its parameters may be any objects, which cannot be compared
            return Layout.of(spec)
        key = spec.design, spec.fixed_seed, spec.feature_spec, spec.test, spec.polynomial_loss
        return self._layouts.get(key, lambda: Layout.of(spec))

    def designs(self, layout: Layout) -> Designs:
        """The fixed design, or one that is typical of the random ones."""
        if id(layout) not in self._designs:
            designs = Designs(layout.typical_phi[None], layout.constant, layout.train.inputs[None])
            self._designs[id(layout)] = layout, designs
        return self._designs[id(layout)][1].with_same_spectra()


# `claim: affine`: outside code is probed once for each cell, while the run is planned.


RANDOM_DESIGN = (
    "claim: affine gives no exact values on a random design, where each replicate would need its own "
    "n + 1 probing fits. Fix the design, or claim a built-in estimator"
)


def prepare_estimator(spec: Estimator, context: Context, problem: Problem) -> PreparedEstimator:
    """The estimator made ready, with its own weights as its claim if it claims only to be affine."""
    if not isinstance(claim := spec.claimed, Affine):
        return spec.prepare(context)
    if problem.facts.has_fixed_law:
        _require_weights_fit(problem, 1)  # first, since even a trial fit may be slow at such a size
        prepared, probed = _with_weights(spec.prepare(context), context, problem, claim.tolerance)
    else:
        prepared = spec.prepare(context)
        reason = RANDOM_DESIGN if problem.random else problem.facts.noise.no_verdict
        probed = Probed(findings=(Finding(outcome=Affinity.NOT_PROBED, reason=reason),) * prepared.size)
    warnings = prepared.warnings
    if context.tuned:  # it has no check to say why its candidates lack exact values
        reasons = [each.reason for each in probed.findings if each.outcome != Affinity.AFFINE]
        warnings += tuple(f"{len(reasons)} candidate(s) have no exact values: {each}" for each in reasons[:1])
    return replace(prepared, statements=(*prepared.statements, probed), warnings=warnings)


def _with_weights(
    prepared: PreparedEstimator, context: Context, problem: Problem, tolerance: float
) -> tuple[PreparedEstimator, Probed]:
    assert context.trial
    _require_weights_fit(problem, prepared.size)
    test = problem.facts.test
    with single_threaded:
        places = Places(test=test, shares=test.weights, curve=problem.curve)
        probed, claim = probe(prepared, context.trial, places, tolerance)
    if claim is None:
        return prepared, probed
    return replace(prepared, claim=claim, traits=replace(prepared.traits, counts_df=True)), probed


def _require_weights_fit(problem: Problem, path_size: int) -> None:
    """Refuse a probe whose weights, with theory's work on them, would not fit in memory."""
    points = problem.n + problem.facts.test.count
    memory.require_memory(
        memory.FLOAT * (path_size + memory.COPIES) * points * problem.n,
        "claim",
        "Its weights take n numbers for each row, test point and path value. Use fewer, or remove it.",
    )


# A cell's problem. It is built here because `truth.fit` needs an estimator, and problems know none.


TRIAL_START = 2**40  # past the most replicates that a run can have
TRIAL_REPLICATES = 8
# Covariances are stored by default for up to this many coefficients.
MAX_COVARIANCE_SIZE = 100


def make_problem(spec: ProblemSpec, layout: Layout | None = None) -> Problem:
    layout = layout or Layout.of(spec)
    return Problem.of(spec, layout, _fitted_truth(spec, layout) if spec.truth.fit else None)


def _fitted_truth(spec: ProblemSpec, layout: Layout) -> FittedTruth:
    """A table's own fit, with a free intercept, and σ̂ from the residuals of least squares."""
    table = spec.design.table()
    if table is None or table.response is None:
        raise SettingError("truth.fit", "needs data. Use design: {kind: table, path: …, response: …}.")
    columns, constant = truth_columns(spec, layout)
    (n, p), designs = columns.shape, Designs(columns[None], constant)
    context = Context(name="truth", n=n, p=p, sigma=1.0, designs=designs, free_intercept=True)
    batch, s = Batch(designs=designs, y=table.response[None, None]), context.singular_values(True)
    if len(s) == 0:
        raise SettingError("truth.fit", "no column of the table varies. Choose other columns.")
    sigma = float(np.sqrt(residual_variance(batch.project(True), True)[0, 0])) if n > len(s) + 1 else None
    if sigma is None and not (spec.noise.sigma or spec.noise.snr):
        raise SettingError(
            "noise",
            f"σ cannot be estimated, because least squares fits all {n} rows exactly. "
            "Add, for example, noise: {sigma: 0.5}, or use fewer columns.",
        )
    fine = Span.model_construct(log=(s[-1] ** 2 * 1e-8, s[0] ** 2 * 1e4), num=4000)
    estimator = (
        OLS(kind="ols") if spec.truth.fit == "ols" else TunedRidge.model_construct(by="evidence", alpha=fine)
    )
    fits = estimator.prepare(context).fit(batch)
    assert fits.intercept is not None and fits.theta is not None
    return FittedTruth(intercept=fits.intercept.item(), theta=fits.theta.ravel(), sigma=sigma)


def trial_draws(problem: Problem) -> Draws:
    """A few data sets that no run fits, and that are the same for every `seed`."""
    reseeded = replace(problem, spec=problem.spec.model_copy(update={"seed": problem.spec.fixed_seed}))
    return Sampler(reseeded).draw(TRIAL_START, TRIAL_START + TRIAL_REPLICATES)


class Preparer:
    """Prepares estimators for one cell. Those with the same features share their design and its factors."""

    def __init__(self, settings: Settings, allowed_modules: tuple[str, ...], layouts: Layouts) -> None:
        self._settings, self._allowed_modules, self._layouts = settings, allowed_modules, layouts
        self._views, self._contexts, self.problem = (
            Memo(),
            Memo(),
            make_problem(settings, layouts.of(settings)),
        )
        self.context = self._context(self.problem)
        self.designs = self.context.designs

    def subjects(self, baseline: str | None) -> list[Subject]:
        """Return the config's estimators, each with its rivals: the baseline, and any that a check compares it with."""
        specs = self._settings.estimators
        found = {name: self._subject(name, spec) for name, spec in specs.items()}
        if baseline and (size := found[baseline].prepared.size) > 1:
            raise SettingError("baseline", f"{baseline} has {size} path values. Name an estimator with one.")
        rivals = {name: {BASELINE: found[baseline]} if baseline else {} for name in specs}
        for name in specs:
            for role, spec in rivals_for_bound(found[name].prepared).items():
                spec = spec.model_copy(update={"features": specs[name].features})
                if (rival := self._name_of(spec)) not in found:
                    found[rival] = self._subject(rival, spec)
                rivals[name][role] = found[rival]
        return [replace(found[name], rivals=rivals[name]) for name in specs]

    def _name_of(self, rival: Estimator) -> str:
        """That of a listed estimator which makes the same fits, or else one that no config can use."""
        wanted = rival.essence(self.context)
        listed = ((name, spec) for name, spec in self._settings.estimators.items() if spec.kind == rival.kind)
        return next(
            (name for name, spec in listed if spec.essence(self.context) == wanted), f"unlisted {wanted}"
        )

    def _subject(self, name: str, spec: Estimator) -> Subject:
        """Return one estimator ready to be fitted. It stores no replicates until the plan says how many."""
        try:
            problem = self._view(spec)
            context = replace(self._context(problem), name=name, tuned=spec.tune is not None)
            prepared = self._fitter(spec, context, problem)
            if prepared.predicts and not prepared.has_coefficients:
                sampled = self._views.get(
                    (with_sampled_points, problem), lambda: with_sampled_points(problem)
                )
                if sampled is not problem:
                    problem, prepared = sampled, self._fitter(spec, context, sampled)
            memory.require_memory(
                memory.fitting_bytes(problem, prepared, self._settings.replicates),
                "",
                "Use fewer rows, test points, path values, folds, candidates or features.",
            )
        except SettingError as error:
            raise SettingError(f"estimators.{name}.{error.key}".rstrip("."), error.problem) from None
        covariance = self._settings.store.covariance
        detail = Detail(
            samples=0,
            estimates=0,
            covariance=problem.p <= MAX_COVARIANCE_SIZE if covariance is None else covariance,
            subsample=self._settings.subsample,
        )
        return Subject.of(name, problem, context.designs, prepared, detail)

    def _view(self, spec: Estimator) -> Problem:
        if spec.features:
            memory.require_design_fits(
                self._settings.model_copy(update={"features": spec.features}), "features"
            )
        return self._views.get(spec.features, lambda: with_features(self.problem, spec.features))

    def _fitter(self, spec: Estimator, context: Context, problem: Problem) -> PreparedEstimator:
        if spec.needs_trial or (spec.claimed and spec.claimed.needs_trial):
            draws = seen_by(problem, trial_draws(self.problem))
            context = replace(context, trial=batch_of(draws, problem, context.designs, 0))
        # The default penalties depend on θ₀, which a tuned estimator's candidates must not.
        if spec.tune is None:
            spec = with_default_penalties(spec, context, problem)
            return with_interval(prepare_estimator(spec, context, problem), spec, context)
        prepared, oracle = prepare_estimator(spec, context, problem), None
        if spec.tune.by == "oracle":
            oracle = ByOracle(scoring_for(problem, prepared).true_error)
        prepared = tuned(prepared, spec.tune, context, oracle)
        if prepared.validation_rows:
            self._require_further_rows(prepared.validation_rows)
        return with_interval(prepared, spec, context)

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
                sigma=problem.facts.noise.sigma,
                designs=self._layouts.designs(layout),
                random=problem.random,
                loss=problem.loss,
                degrees=layout.features.degrees,
                features_are_inputs=np.array_equal(layout.train.phi, layout.train.inputs),
                free_intercept=problem.spec.free_intercept,
                seed=problem.spec.seed,
                keeps_predictors=bool(self._settings.own_metrics),
                allowed_modules=self._allowed_modules,
            ),
        )


# The metrics that a config adds, tried before the run.


def further_metrics(settings: Settings, problem: Problem, subjects: list[Subject]) -> FurtherMetrics:
    if not settings.metrics:
        return FurtherMetrics()
    own = settings.own_metrics
    return FurtherMetrics(
        built_in=tuple(name for name in settings.metrics if name not in own),
        own=tuple((_tried(name, function, problem, subjects), function) for name, function in own.items()),
    )


def require_available(further: FurtherMetrics, subjects: list[Subject]) -> None:
    """Refuse a built-in metric that is not known, or that no estimator can have."""
    for name in further.built_in:
        offered = [(subject, metric) for subject in subjects for metric in (*on_request(subject), *METRICS)]
        named = [(subject, metric) for subject, metric in offered if metric.name == name]
        if not named:
            hint = suggestion(name, (metric.name for metric in on_request(subjects[0])))
            raise SettingError(
                "metrics",
                f"{name} is not built in. {hint} Name a function with its module, as in mine.{name}.",
            )
        if not any(metric.applies(subject) for subject, metric in named):
            subject, metric = named[0]
            raise SettingError(
                "metrics", f"{name} {metric.obstacle(subject) or 'applies to no estimator here. Remove it.'}"
            )


def _tried(name: str, function: UserFunction, problem: Problem, subjects: list[Subject]) -> MetricInfo:
    """Whether it gives a number or one for each coefficient, from its first call that does not raise."""
    first_error, supply = "", DataSource(problem)
    with seeded_globally(0), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for replicate in range(TRIAL_START, TRIAL_START + TRIAL_REPLICATES):
            for fitted in supply.fitted(subjects, replicate, replicate + 1).values():
                p = fitted.subject.problem.p
                for _, fit, data in arguments_of(fitted):
                    try:
                        returned = function.function(fit, data)
                        numbers_from(
                            returned, [(), (p,)], f"a number, or one for each of the {p} coefficients"
                        )
                    except WrongReturn as mistake:
                        raise SettingError("metrics", f"{function.name} {mistake}") from None
                    except Exception as error:
                        first_error = first_error or with_own_line(error)
                    else:
                        dims = ("coef",) if np.ndim(returned) and np.size(returned) == p else ()
                        return MetricInfo(name=name, label=name, dims=dims, note=f"{name}_note")
    cause = first_error or "no estimator had a fit to try it on"
    raise SettingError(
        "metrics",
        f"{function.name} raised in every trial call: {cause}. It is called as {function.name}(fit, data).",
    )
