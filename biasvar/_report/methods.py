"""The page's methods paragraph, worded from the config that a result holds.

A swept number reads as its levels, as in "n = 20 or 50". A section of the problem whose form changes, such as a noise
that is Gaussian in one cell and Student's in another, is described once for each scenario or level.
"""

import itertools
import json
import math
from pathlib import PurePath
from typing import Any

import xarray as xr

from biasvar._plain_config import cell_config, with_scenario, within
from biasvar._results import catalogue
from biasvar._results.labels import Labels
from biasvar._results.parts import OUTSIDE_KINDS, config, estimators, replicate_counts, swept
from biasvar._text.label import Label, full_list
from biasvar._text.numbers import in_series, span

LISTED = 6  # of a swept key's levels; more are given as a range
_SYMBOLS = {"lambda": "λ", "alpha": "α"}


def _spelled(value: Any) -> str:
    """Return a config's value in words, with a grid or a long list cut short."""
    if isinstance(value, dict):
        if "num" in value and (scale := next((key for key in ("log", "linear") if key in value), None)):
            first, last = map(_spelled, value[scale])
            return f"{first} to {last} on a {scale} grid of {value['num']}"
        return "{" + ", ".join(f"{key}: {_spelled(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        if value and isinstance(value[0], list):
            return "as given in the config"
        shown = value if len(value) <= 2 * LISTED else [*value[:3], "…", value[-1]]
        return f"({', '.join(map(_spelled, shown))})"
    return format(value, ".10g") if isinstance(value, float) else str(value)


def _spelled_levels(levels: list[Any]) -> str:
    """Return a swept key's levels, such as "20, 50 or 100"."""
    if len(levels) > LISTED and not isinstance(levels[0], str):
        return f"{min(levels):.6g} to {max(levels):.6g}"
    return in_series(
        [format(level, ".6g") if isinstance(level, float) else str(level) for level in levels], "or"
    )


class Section:
    """A part of the config, in which a swept number reads as its levels."""

    def __init__(
        self, values: dict[str, Any], key: str, sweep: dict[str, list[Any]], by_scenario: tuple[str, ...] = ()
    ) -> None:
        self.values, self._key, self._sweep, self._by_scenario = values, key, sweep, by_scenario

    def __contains__(self, name: str) -> bool:
        return self._path(name) in self._sweep or bool(self.values.get(name))

    def __getitem__(self, name: str) -> str:
        """Return a setting in words."""
        if levels := self._sweep.get(self._path(name)):
            return _spelled_levels(levels)
        inner = any(key.startswith(f"{self._path(name)}.") for key in self._sweep)
        return "as varied below" if inner or self.section_varies(name) else _spelled(self.values[name])

    def levels(self, name: str) -> list[Any]:
        """Return every value that a setting takes."""
        return self._sweep.get(self._path(name)) or [self.values[name]]

    def section(self, name: str) -> "Section":
        """Return a part of this section, which is empty if the config lacks it."""
        values = self.values.get(name) or {}
        values = {"kind": values} if isinstance(values, str) else values  # as in `family: poisson`
        return Section(values, self._path(name), self._sweep, self._by_scenario)

    def section_varies(self, name: str) -> bool:
        """Return whether a scenario sets it, a part of it, or a section that holds it."""
        path = self._path(name)
        return any(within(key, path) or within(path, key) for key in self._by_scenario)

    def with_defaults(self, **defaults: Any) -> "Section":
        """Return the section with these defaults. A stored config lacks those on which its scenarios differ."""
        return Section(defaults | self.values, self._key, self._sweep, self._by_scenario)

    def form_keys(self) -> list[str]:
        """Return the swept keys that change more than its numbers, so that the first cell's wording would mislead."""
        return [
            key
            for key, levels in self._sweep.items()
            # The truth's fit is worded level by level.
            if within(key, self._key) and isinstance(levels[0], str) and key != "truth.fit"
        ]

    def settings(self, *skipped: str) -> str:
        """Return the settings as equations, such as "α = 0.1, folds = 5"."""
        keys = (key for key in self.values if key not in skipped and self.values[key] != {})
        return ", ".join(f"{_SYMBOLS.get(key, key)} = {self[key]}" for key in keys)

    def _path(self, name: str) -> str:
        return f"{self._key}.{name}".lstrip(".")


# The design, the features, the truth and the noise


_SCALES = {
    "none": "",
    "unit_variance": " Each input was centred and scaled to unit variance (divisor n).",
    "unit_length": " Each input was centred and scaled to unit length.",
}


def _problem_sentence(name: str, root: Section, tables: dict[str, Any]) -> str:
    """Return the description of one section of the problem, which must keep its form in all cells."""
    section = root.section(name)
    if name == "family":
        return _family(section)
    if name == "noise" and _family(root.section("family")):
        return ""
    if name != "features" and (name == "data") != ("data" in root):
        return ""
    if name == "data":
        return f"Each data set was drawn by {_function(section)}."
    if name == "design":
        return _design(section, tables)
    return {"features": _features, "truth": _truth, "noise": _noise}[name](section)


def _function(section: Section) -> str:
    params = section.section("params").settings()
    return f"the function {section['function']}" + (f" ({params})" if params else "")


def _design(design: Section, tables: dict[str, Any]) -> str:
    """Return the sentence on the design: where its rows come from, whether it is redrawn, and its scaling."""
    design = design.with_defaults(sampling="fixed", scale="none", dim=1, low=0, high=1)
    kind = design["kind"]
    if kind == "table":
        name = PurePath(design["path"]).name
        name = name if name in tables else next(iter(tables))
        table = tables[name]
        dropped = f", less {table['dropped_rows']:,} incomplete row(s)" if table["dropped_rows"] else ""
        baselines = ", ".join(f"{column}={level}" for column, level in table.get("baselines", {}).items())
        columns = (
            f"inputs, with categories coded against {baselines}, from" if baselines else "of the columns of"
        )
        rows = f"{len(table['columns'])} {columns} {name} (SHA-256 {table['sha256'][:12]}…){dropped}"
    elif kind == "matrix":
        rows = f"a given matrix of {len(design.values['rows'])} × {len(design.values['rows'][0])}"
    elif kind == "function":
        rows = f"n = {design['n']} rows from {_function(design)}"
    elif kind == "grid":
        rows = f"n = {design['n']} evenly spaced points from {design['low']} to {design['high']}"
    else:
        law = _gaussian(design) if kind == "gaussian" else f"uniform from {design['low']} to {design['high']}"
        inputs = "one input" if design["dim"] == "1" else f"{design['dim']} inputs"
        rows = f"n = {design['n']} rows of {inputs}, {law}"
    held = "was redrawn for each data set" if design["sampling"] == "random" else "was held fixed"
    scaled = _SCALES[design["scale"]]
    if scaled and design["sampling"] == "random":
        scaled += " Each data set was scaled by its own moments, and the test inputs by the population's."
    return f"The design, {rows}, {held}.{scaled}"


def _gaussian(design: Section) -> str:
    """Return the law of a Gaussian design's inputs, in words."""
    correlation = design.section("correlation")
    if not correlation.values:
        return "independent standard normal"
    if (kind := correlation["kind"]) in ("ar1", "equal"):
        return (
            f"standard normal with {'AR(1)' if kind == 'ar1' else 'equal'} correlation {correlation['rho']}"
        )
    if kind == "spectrum":
        return f"normal with covariance eigenvalues i^−d for d = {correlation['decay']}"
    return "normal with a given covariance"


def _features(features: Section) -> str:
    """Return the sentence on the features. There is none if the inputs are used as they are."""
    if not features.values:
        return ""
    forms = {
        "polynomial": "polynomials of degree {degree}",
        "rbf": "a constant and {count} Gaussian bumps of width {width}",
        "fourier": "{count} random Fourier features of width {width}",
        "spline": "{count} B-splines of degree {degree} on evenly spaced knots",
        "inputs": "the inputs",
        "subset": "the leading inputs, {count} in number",
    }
    return f"The features were {forms[features['kind']].format_map(features.with_defaults(degree=3))}."


def _truth(truth: Section) -> str:
    """Return the sentence on the true function or coefficients."""
    truth = truth.with_defaults(space="features")
    if "fit" in truth:
        fits = {"ols": "least-squares fit", "evidence": "ridge fit of greatest marginal likelihood"}
        fit = " or the ".join(fits.get(name, f"fit named {name}") for name in truth.levels("fit"))
        return f"The truth was the {fit} to the table's response, with a free intercept."
    intercept = f", plus an intercept of {truth['intercept']}" if "intercept" in truth else ""
    if "function" in truth:
        return f"The true function was {truth['function']}{intercept}."
    if truth.values.get("sampling") == "random":
        which = f"first {truth['nonzero']} " if "nonzero" in truth else ""
        return (
            f"The {which}true coefficients of the {truth['space']} were drawn anew for each data set, as independent "
            f"normals with mean 0 and a root mean square norm of {truth.with_defaults(norm=1)['norm']}{intercept}."
        )
    directions = {
        "equal": "equal entries",
        "random": "a random direction, drawn once",
        "top_eigenvector": "the direction of the Gram matrix's top eigenvector",
        "bottom_eigenvector": "the direction of the Gram matrix's bottom eigenvector",
    }
    direction = directions.get(truth["theta"])
    text = f"had {direction}" if direction else f"were {truth['theta']}"
    text += f", with all but the first {truth['nonzero']} set to zero" if "nonzero" in truth else ""
    if "norm" in truth.values or direction:
        text += f", scaled to norm {truth['norm'] if 'norm' in truth.values else 1}"
    return f"The true coefficients of the {truth['space']} {text}{intercept}."


def _family(family: Section) -> str:
    """Return the sentence on binomial or Poisson responses. Gaussian ones are described by their noise."""
    kind = family.values.get("kind", "gaussian")
    if kind == "gaussian":
        return ""
    if kind == "binomial":
        trials = family.with_defaults(trials=1)["trials"]
        law = "0 or 1" if trials == "1" else f"binomial with {trials} trials"
        text, mean = f"Each response was {law}, and the truth gave its log odds", "probability"
    else:
        exposure = f" over an exposure of {family['exposure']}" if "exposure" in family else ""
        text, mean = (
            f"Each response was a Poisson count{exposure}, and the truth gave the log of its rate",
            "rate",
        )
    return text + (
        f", with the intercept that made the mean {mean} {family['mean']}." if "mean" in family else "."
    )


def _noise(noise: Section) -> str:
    """Return the sentence on the noise's law, size and correlation."""
    kind = noise.values.get("kind", "gaussian")
    if kind == "function":
        return _users_noise(noise.with_defaults(variance=1))
    laws = {
        "student": "Student's t with {df} degrees of freedom",
        "chi2": "a centred χ² with {df} degrees of freedom",
        "contaminated": "contaminated Gaussian (a share of {share} had {factor} times the others' spread)",
    }
    law = laws.get(kind, kind.capitalize()).format_map(noise)
    if "snr" in noise:
        size = f"a signal-to-noise variance ratio of {noise['snr']}"
    elif "sigma" in noise:
        size = f"{'overall ' if kind == 'contaminated' else ''}standard deviation σ = {noise['sigma']}"
    else:
        size = "the standard deviation σ of the least-squares residuals"
    scale = f" At each input it was multiplied by |{noise['scale']}|." if "scale" in noise else ""
    serial = f" and AR(1) correlation {noise['rho']}" if "rho" in noise else ""
    return f"The noise was {law}, with {size}{serial}.{scale}"


def _users_noise(noise: Section) -> str:
    """Return the sentence on a noise that a user's function draws."""
    finite = noise.levels("variance") != [math.inf]
    variance = f"variance {noise['variance']}" if finite else "no finite variance"
    size = ""
    if "snr" in noise:
        size = f", and scaled to a signal-to-noise variance ratio of {noise['snr']}"
    elif "sigma" in noise:
        size = f", and multiplied by σ = {noise['sigma']}"
    return f"The noise was drawn by {_function(noise)}, stated to have {variance}{size}."


# The paragraph as a whole


_PROBLEM = ("data", "design", "features", "truth", "family", "noise")
_KINDS = {
    "mle": "maximum likelihood",
    "firth": "Firth's estimator",
    "ols": "least squares",
    "ridge": "ridge regression",
    "tikhonov": "generalised ridge regression",
    "constrained": "least squares under θᵀθ ≤ t",
    "pcr": "principal components regression",
    "tuned_ridge": "ridge with α chosen",
    "tuned_degree": "a polynomial with its degree chosen",
    "hierarchical": "the posterior mean of a hierarchical model",
    "sklearn": "an external model",
    "function": "an external function",
}
_RULES = {
    "loo": "leave-one-out cross-validation",
    "gcv": "generalised cross-validation",
    "kfold": "k-fold cross-validation",
    "holdout": "a hold-out set",
    "evidence": "marginal likelihood",
    "hk": "the Hoerl-Kennard rule",
    "hkb": "the Hoerl-Kennard-Baldwin rule",
    "lw": "the Lawless-Wang rule",
    "kibria_am": "Kibria's arithmetic mean",
    "kibria_gm": "Kibria's geometric mean",
    "kibria_median": "Kibria's median",
}


def methods(result: xr.DataTree) -> Label:
    """Return a paragraph that says what was simulated, for a paper to start from."""
    sweep, stored, tables = swept(result), config(result), json.loads(result.attrs["tables"])
    scenarios, labels = stored.get("scenarios", {}), Labels(result)
    root = Section(stored, "", sweep, tuple(key for keys in scenarios.values() for key in keys))
    sentences: list[str | Label] = [_replicates(result, root)]
    changing = [name for name in _PROBLEM if root.section(name).form_keys() or root.section_varies(name)]
    sentences += [_problem_sentence(name, root, tables) for name in _PROBLEM if name not in changing]
    if changing:
        sentences.append(f"The {in_series(changing)} varied as set out below.")
    sentences += [_estimators(result, labels, root.section("estimators"))]
    sentences += (
        [_test(root, sweep, _by_likelihood(result))] if "pred_error" in catalogue.metrics(result) else []
    )
    if sweep:
        varied = Label.join((_factor(labels, key, levels) for key, levels in sweep.items()), "; ")
        sentences.append(f"The study {'crossed' if len(sweep) > 1 else 'varied'} " + varied + ".")
    for name, keys in scenarios.items():
        sentences.append(
            "Scenario " + labels.level("scenario", name) + f": {_scenario(keys, root, sweep, tables)}"
        )
    sentences += [sentence for name in changing for sentence in _variants(name, root, sweep, labels, tables)]
    sentences.append(
        "Squared bias is corrected for Monte Carlo error, so it can fall below zero. Where exact theory exists, "
        "the simulation was tested against it, with a false-alarm probability of at most "
        f"{root.section('checks')['false_alarm']} for the whole study."
    )
    return Label.join([each for each in sentences if each != ""], " ")


def _factor(labels: Labels, key: str, levels: list[Any]) -> Label:
    """Return a swept key with its levels."""
    spelled_out = Label.of(_spelled_levels(levels))
    if isinstance(levels[0], str):
        spelled_out = full_list([labels.level(key, level) for level in levels], "or")
    return labels.key_axis(key) + f" ({len(levels)} levels: " + spelled_out + ")"


def _scenario(
    keys: dict[str, Any], root: Section, sweep: dict[str, list[Any]], tables: dict[str, Any]
) -> str:
    """Describe the sections of the problem that depend on a scenario, and then whatever else it sets."""
    own = Section(with_scenario(root.values, keys), "", sweep)
    worded = [each for each in _PROBLEM if root.section_varies(each) and not own.section(each).form_keys()]
    sentences = [_problem_sentence(section, own, tables) for section in worded]
    if others := [
        f"{key} = {'its default' if value is None else _spelled(value)}"
        for key, value in keys.items()
        if key.partition(".")[0] not in worded
    ]:
        sentences.append(f"It had {in_series(others)}.")
    return " ".join(filter(None, sentences)) or "Nothing was changed."


def _variants(
    name: str, root: Section, sweep: dict[str, list[Any]], labels: Labels, tables: dict[str, Any]
) -> list[Label]:
    """Describe a section of the problem at each level of the swept keys that change its form."""
    keys = root.section(name).form_keys()
    if not keys:
        return []
    if root.section_varies(name):
        keys = ["scenario", *keys]
    others = {key: levels for key, levels in sweep.items() if key not in keys}
    sentences = []
    for levels in itertools.product(*(sweep[key] for key in keys)):
        cell = dict(zip(keys, levels, strict=True))
        own = Section(cell_config(root.values, cell), "", others)
        if sentence := _problem_sentence(name, own, tables):
            where = Label.join((labels.level(key, level) for key, level in cell.items()), " and ")
            sentences.append("For “" + where + f"”, {sentence[0].lower()}{sentence[1:]}")
    return sentences


def _replicates(result: xr.DataTree, root: Section) -> str:
    """Return the sentence on the number of data sets, the seeds and any rule for stopping."""
    counts = replicate_counts(result)
    where = f" in each of {len(counts):,} cells" if len(counts) > 1 else ""
    seeds = f"seed {root['seed']}"
    if "problem_seed" in root.values and root["problem_seed"] != root["seed"]:
        seeds += f", problem seed {root['problem_seed']}"
    version = json.loads(result.attrs["versions"])["biasvar"]
    stopping = ""
    if "precision" in root:
        stopping = (
            f", stopping at a target standard error ({root.section('precision').settings()}) or at the cap"
        )
    return f"We simulated {span(counts)} data sets{where} with biasvar {version} ({seeds}){stopping}."


def _estimators(result: xr.DataTree, labels: Labels, specs: Section) -> Label:
    """Return the sentence that lists the estimators with their settings."""
    phrases = []
    for name, data in estimators(result).items():
        spec, label = specs.section(name), labels.estimator(name)
        if spec.form_keys() or spec.section_varies("kind") or spec.section_varies("by"):
            phrases.append(label + " (varied as set out below)")
            continue
        kind = _KINDS.get(spec["kind"], spec["kind"].replace("_", " "))
        kind += f" by {_RULES.get(spec['by'], spec['by'])}" if "by" in spec else ""
        details = [kind if kind != label.plain else "", spec.settings("kind", "label", "intercept", "by")]
        if data.attrs["intercept"] and spec["kind"] not in OUTSIDE_KINDS:
            details.append("free intercept")
        phrases.append(label + f" ({', '.join(filter(None, details))})" if any(details) else label)
    ridge = any(data.attrs["kind"] in ("ridge", "tuned_ridge") for data in estimators(result).values())
    penalty = " Ridge minimises ‖y − Φθ‖² + α‖θ‖², where α = σ²λ." if ridge else ""
    if ridge and _by_likelihood(result):
        penalty = " Ridge minimises −ℓ + α‖θ‖²/2, for the log-likelihood ℓ."
    return "Each data set was fitted by " + full_list(phrases) + f".{penalty}"


def _by_likelihood(result: xr.DataTree) -> bool:
    return catalogue.fitted_loss(result) == "log_loss"


def _test(root: Section, sweep: dict[str, list[Any]], by_likelihood: bool) -> str:
    """Return the sentence on what prediction error is averaged over."""
    test = root.values.get("test")
    if "data" in root:
        return "Prediction error is the mean squared error on each data set's own test rows."
    kind_varies = sweep.keys() & {"design", "design.kind"} or root.section("design").section_varies("kind")
    if "test" in sweep or root.section_varies("test") or (test is None and kind_varies):
        return "Prediction error includes the noise variance."
    if isinstance(test, dict):
        inputs = (
            f"{root.section('test')['size']} inputs drawn once" if "size" in test else "given test inputs"
        )
    elif test == "train" or (
        test is None and root.values.get("design", {}).get("kind") in ("matrix", "table")
    ):
        inputs = "the design's own inputs"
    elif root.values.get("design", {}).get("kind") == "function":
        inputs = "the rows of further designs from the same function"
    else:
        inputs = "the population of inputs"
    if by_likelihood:
        return (
            "The log loss is the expected negative log-likelihood of a new response, and prediction error is the "
            f"expected squared error of its predicted mean. Both are averaged over {inputs}."
        )
    return f"Prediction error is the mean squared error for a new response, averaged over {inputs}."
