"""Preparing a cell: its problem, and each of its estimators as a `Subject`, which metrics and checks can work on.

`_data` knows no estimators, and an estimator prepares itself from a `Context` that hides the truth. The steps that
need both are taken here: a truth that is fitted to a table, ridge's default penalties, tuning by the oracle, and
probing outside code that claims to be affine.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from biasvar._checks.ridge_bound import bound_of, rivals_for_bound
from biasvar._claims.estimators import Affinity, Finding, Probed
from biasvar._config import Settings
from biasvar._data import Draws, Problem, ProblemSpec, problem_of
from biasvar._data.layout import Layout
from biasvar._data.loss import Loss
from biasvar._data.truth import FittedTruth
from biasvar._errors import SettingError
from biasvar._estimators import OLS, Batch, Context, Designs, Estimator, Fits, PreparedEstimator
from biasvar._estimators.filters import CANDIDATE_DEPTH, MARGIN, spanning_alphas
from biasvar._estimators.intervals import with_interval
from biasvar._estimators.outside.base import Affine, Outside
from biasvar._estimators.outside.probing import Places, probe
from biasvar._estimators.ridge import Ridge
from biasvar._estimators.spec import Tune
from biasvar._estimators.tuned_ridge import TunedRidge
from biasvar._estimators.tuning import tuned
from biasvar._lazy import Memo
from biasvar._metrics.scoring import Scoring
from biasvar._metrics.subject import BASELINE, Detail, Subject, scoring_for
from biasvar._schema import Array, Span
from biasvar._simulate import memory
from biasvar._simulate.blocks import VALIDATION_STREAM, batch_of
from biasvar._simulate.threads import single_threaded

TRIAL_START = 2**40  # past the most replicates that a run can have
TRIAL_REPLICATES = 8
# Covariances are stored by default for up to this many coefficients.
MAX_COVARIANCE_SIZE = 100
RANDOM_DESIGN = (
    "claim: affine gives no exact values on a random design, where each replicate would need its own "
    "n + 1 probing fits. Fix the design, or claim a built-in estimator"
)


class Layouts:
    """The designs and test points of one study. Cells that differ only in truth, noise or estimators share them."""

    def __init__(self) -> None:
        self._layouts, self._designs = Memo(), Memo()

    def of(self, spec: ProblemSpec) -> Layout:
        """Return this problem's layout, which is built when it is first asked for."""
        if spec.design.kind == "function":  # its parameters may be any objects, which cannot be compared
            return Layout.of(spec)
        key = spec.design, spec.fixed_seed, spec.feature_spec, spec.test, spec.polynomial_loss, spec.loss.name
        return self._layouts.get(key, lambda: Layout.of(spec))

    def designs(self, layout: Layout) -> Designs:
        """Return the fixed design, or one that is typical of the random ones. It is decomposed once for all cells."""
        phi, inputs = layout.typical_phi[None], layout.train.inputs[None]
        return self._designs.get(layout, lambda: Designs(phi, layout.constant, inputs)).with_same_spectra()


def make_problem(spec: ProblemSpec, layout: Layout) -> Problem:
    """Return the problem that these settings describe."""
    return problem_of(spec, layout, _fitted_truth(spec, layout) if spec.truth.fit else None)


def _fitted_truth(spec: ProblemSpec, layout: Layout) -> FittedTruth:
    """Return a table's own fit, with a free intercept, and σ̂ from the residuals of least squares."""
    table = spec.design.table()
    if table is None or table.response is None:
        raise SettingError("truth.fit", "needs data. Use design: {kind: table, path: …, response: …}.")
    columns, constant = layout.truth_columns(spec)
    (n, p), designs = columns.shape, Designs(columns[None], constant)
    context = Context(name="truth", n=n, p=p, sigma=1.0, designs=designs, free_intercept=True)
    batch, s = Batch(designs=designs, y=table.response[None, None]), context.singular_values(True)
    if len(s) == 0:
        raise SettingError("truth.fit", "no column of the table varies. Choose other columns.")
    sigma = float(np.sqrt(batch.project(True).residual_variance[0, 0])) if n > len(s) + 1 else None
    if sigma is None and spec.noise.sigma is None and not spec.noise.snr:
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


class Preparer:
    """Builds one cell's problem and prepares its estimators. Those with the same features share a design."""

    def __init__(self, settings: Settings, allowed_modules: tuple[str, ...], layouts: Layouts) -> None:
        self._settings, self._allowed_modules, self._layouts = settings, allowed_modules, layouts
        self._views, self._contexts = Memo(), Memo()
        self.problem = make_problem(settings, layouts.of(settings))
        self.context = self._context(self.problem)
        self.designs = self.context.designs

    def subjects(self, baseline: str | None) -> list[Subject]:
        """Return the config's estimators, each with its rivals: the baseline, and any that a check compares it with."""
        specs = self._settings.estimators
        found = {name: self._subject(name, spec) for name, spec in specs.items()}
        if baseline and (size := found[baseline].prepared.size) > 1:
            raise SettingError("baseline", f"{baseline} has {size} path values. Name an estimator with one.")
        rivals = {name: {BASELINE: found[baseline]} if baseline else {} for name in specs}
        for name in specs if self.problem.has_one_truth else ():  # the bound needs one θ₀
            for role, spec in rivals_for_bound(found[name].prepared).items():
                spec = spec.model_copy(update={"features": specs[name].features})
                if (rival := self._name_of(spec)) not in found:
                    found[rival] = self._subject(rival, spec)
                rivals[name][role] = found[rival]
        return [replace(found[name], rivals=rivals[name]) for name in specs]

    def _name_of(self, rival: Estimator) -> str:
        """Return the name of a listed estimator that makes the same fits, or else one that no config can use."""
        wanted = rival.essence(self.context)
        listed = ((name, spec) for name, spec in self._settings.estimators.items() if spec.kind == rival.kind)
        return next(
            (name for name, spec in listed if spec.essence(self.context) == wanted), f"unlisted {wanted}"
        )

    def _subject(self, name: str, spec: Estimator) -> Subject:
        """Return one estimator ready to be fitted. It stores no replicates until the plan says how many."""
        try:
            problem = self._view(spec)
            context = replace(self._context(problem), name=name, tuned=spec.chooses)
            prepared = self._prepared(spec, context, problem)
            if prepared.predicts and not prepared.has_coefficients:
                sampled = self._views.get(problem, problem.with_sampled_points)
                if sampled is not problem:
                    problem, prepared = sampled, self._prepared(spec, context, sampled)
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
        """Return the problem in the features that this estimator sees."""
        if spec.features:
            memory.require_design_fits(
                self._settings.model_copy(update={"features": spec.features}), "features"
            )
        return self._views.get(spec.features, lambda: self.problem.with_features(spec.features))

    def _prepared(self, spec: Estimator, context: Context, problem: Problem) -> PreparedEstimator:
        """Return the estimator prepared for this problem, with any tuning and intervals round it."""
        spec.require_family(context)
        if problem.has_gaps and not isinstance(spec, Outside):
            raise SettingError(
                "kind", f"{spec.kind} cannot fit an X that holds NaN. Use a function or a model that can."
            )
        # Under a log loss, default grids depend on how common the events are.
        if spec.needs_trial or (spec.claimed and spec.claimed.needs_trial) or not context.loss.is_quadratic:
            draws = problem.in_own_features(_trial_draws(self.problem))
            context = replace(context, trial=batch_of(draws, problem, context.designs, 0))
        # The default penalties depend on θ₀, which a tuned estimator's candidates must not.
        if not spec.chooses:
            spec = _with_default_penalties(spec, context, problem)
        prepared = _prepared_and_probed(spec, context, problem)
        if spec.tune:
            prepared = self._tuned(prepared, spec.tune, context, problem)
        return with_interval(prepared, spec, context)

    def _tuned(
        self, path: PreparedEstimator, tune: Tune, context: Context, problem: Problem
    ) -> PreparedEstimator:
        """Return the estimator that `tune` makes of a path, if the data can give what it judges by."""
        oracle = None
        if tune.by == "oracle":
            # A choice made on a data set's own test rows would fit their noise, and then be scored on it.
            if not problem.knows_truth:
                raise SettingError(
                    "tune.by", "oracle needs the true error, which a data function does not give. Use kfold."
                )
            oracle = partial(_true_error, self.problem, problem, scoring_for(problem, path))
        prepared = tuned(path, tune, context, oracle)
        if prepared.validation_rows:
            try:
                self.problem.sampler(rows=prepared.validation_rows, stream=VALIDATION_STREAM)
            except SettingError as error:  # the design or the noise cannot give a validation sample
                raise SettingError(f"tune.{error.key}", error.problem) from None
        return prepared

    def _context(self, problem: Problem) -> Context:
        """Return what an estimator may know of the problem."""
        layout = problem.layout
        return self._contexts.get(
            problem,
            lambda: Context(
                name="",
                n=problem.n,
                p=problem.p,
                sigma=problem.facts.noise.sigma,
                noise_share=problem.family.noise_share(problem.facts.test),
                designs=self._layouts.designs(layout),
                random=problem.random,
                loss=problem.loss,
                degrees=layout.features.degrees,
                features_are_inputs=layout.features_are_inputs,
                free_intercept=problem.spec.free_intercept,
                seed=problem.spec.seed,
                keeps_predictors=bool(self._settings.own_metrics),
                allowed_modules=self._allowed_modules,
            ),
        )


def _trial_draws(problem: Problem) -> Draws:
    """Return a few data sets that no run fits, and that are the same for every `seed`."""
    reseeded = replace(problem, spec=problem.spec.model_copy(update={"seed": problem.spec.fixed_seed}))
    return reseeded.sampler().draw(TRIAL_START, TRIAL_START + TRIAL_REPLICATES)


def _true_error(
    study: Problem, seen: Problem, scoring: Scoring, fits: Fits, batch: Batch, loss: Loss
) -> Array:
    """Return the fits' true errors. A batch holds no truth, so one that differs by replicate is drawn again."""
    if study.has_one_truth:
        return scoring.true_error(fits, loss=loss)
    draws = study.sampler().draw(batch.start, batch.start + batch.y[..., 0].size)
    return scoring.true_error(fits, seen.in_own_features(draws), loss)


def _with_default_penalties(spec: Estimator, context: Context, problem: Problem) -> Estimator:
    """Return the estimator with a grid of λ, if it is ridge without a penalty or claims to be.

    The grid is chosen with the truth in view, so that the path shows the best λ and the bound 2/‖θ₀‖².
    Under a prior it passes through the best λ itself, 1/τ².
    """
    if claimed := spec.claimed:
        return spec.model_copy(update={"claim": _with_default_penalties(claimed, context, problem)})
    if not isinstance(spec, Ridge) or spec.has_penalty or not context.loss.is_quadratic or not context.sigma:
        return spec
    intercept, context = spec.frees_intercept(context), spec.seen_by_penalty(context)
    if context.noise_share is None:  # there may be next to no noise, and λ = α/σ² has no value
        return spec.model_copy(
            update={"alpha": tuple(spanning_alphas(context, intercept, depth=CANDIDATE_DEPTH))}
        )
    sd = problem.signal.prior_sd
    bound = bound_of(problem.facts, intercept) if sd is None else 1 / sd[0] ** 2
    if np.isfinite(bound) and not spec.standardizes:
        values = (
            spanning_alphas(context, intercept, through=bound * context.least_sigma**2) / context.sigma**2
        )
        values[np.argmin(np.abs(np.log(values / bound)))] = bound
    else:
        # The least α then shrinks the signal by under σ/5 in all, so that it is as good as none.
        test = problem.facts.test
        signal = test.truth - (test.weights @ test.truth if intercept else 0)
        depth = max(MARGIN, 5 * np.sqrt(context.n * test.weights @ signal**2) / context.least_sigma)
        values = spanning_alphas(context, intercept, depth=depth) / context.sigma**2
    return spec.model_copy(update={"lam": tuple(values)})


def _prepared_and_probed(spec: Estimator, context: Context, problem: Problem) -> PreparedEstimator:
    """Return the prepared estimator, with its own weights as its claim if it claims only to be affine."""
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
    """Probe outside code for its weights, and return it with those as its claim, and what the probe found."""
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
