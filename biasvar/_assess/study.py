"""Write the study that `assess` simulates, and the `config.yaml` that hands it over for editing."""

import itertools
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from biasvar._assess.least_squares import TableFit
from biasvar._assess.likelihood import TUNING_FOLDS, LikelihoodFit
from biasvar._errors import BiasvarWarning, InputError
from biasvar._plain_config import to_text
from biasvar._results.files import replacing

# Replicates times the table's size, which keeps a large table to a reasonable time.
WORK = 2e8
FEWEST_REPLICATES, MOST_REPLICATES = 2000, 10_000  # with fewer, the checks against theory are inconclusive
# Each replicate of a logistic or Poisson model takes hundreds of Newton steps, so there are fewer.
LIKELIHOOD_WORK, LIKELIHOOD_REPLICATES = 4e6, (50, 1000)

_HEADER = "# The study that `biasvar assess` ran. Edit it, then: biasvar run config.yaml -o another-folder\n"


def study_config(fit: TableFit, design: dict[str, Any], response: str) -> dict[str, Any]:
    """Return the config that compares least squares with tuned ridge, under each stand-in for the truth."""
    size, count = fit.rows * (len(fit.names) + 10), len(fit.candidates)
    grid = {"log": [float(fit.candidates[0]), float(fit.candidates[-1])], "num": count}
    validation = "leave-one-out" if fit.rule == "loo" else "GCV"
    estimators = {
        "ols": {"kind": "ols", "label": "least squares"},
        "ridge": {"kind": "ridge", "label": "fixed α", "alpha": grid | {"num": len(fit.finer_candidates)}},
        "validation": {"kind": "tuned_ridge", "label": f"α by {validation}", "by": fit.rule, "alpha": grid},
        "evidence": {"kind": "tuned_ridge", "label": "α by evidence", "by": "evidence", "alpha": grid},
    }
    if fit.spare_rows:
        estimators["plug_in"] = {"kind": "tuned_ridge", "label": "α by plug-in (HKB)", "by": "hkb"}
    sweep: dict[str, Any] = {"truth.fit": ["ols", "evidence"]}
    if fit.has_few_spare_rows:
        sweep = {"truth.fit": ["evidence"], "noise.sigma": list(fit.stand_in_sigmas)}
    return {
        "title": f"Would ridge help to model {response}?",
        "seed": 0,
        "replicates": int(np.clip(round(WORK / size, -3), FEWEST_REPLICATES, MOST_REPLICATES)),
        "design": {"kind": "table"} | design | {"scale": "unit_variance"},
        "estimators": estimators,
        "sweep": sweep,
    }


def likelihood_config(fit: LikelihoodFit, design: dict[str, Any], response: str) -> dict[str, Any]:
    """Return the config that compares tuned ridge with the baseline, if Firth's fit or ridge's is the truth."""
    grid = {"log": [float(fit.candidates[0]), float(fit.candidates[-1])], "num": len(fit.candidates)}
    tune = {"by": "kfold", "folds": TUNING_FOLDS}
    size = fit.table.rows * (len(fit.table.names) + 10)
    truths = {name: fit.coefficients[name].tolist() for name in ("firth", "ridge")}
    estimators = {
        "mle": {"kind": "mle", "label": "maximum likelihood"},
        "firth": {"kind": "firth", "label": "Firth"},
        "ridge": {"kind": "ridge", "label": "fixed α", "alpha": grid},
        "validation": {"kind": "ridge", "label": f"α by {TUNING_FOLDS} folds", "alpha": grid, "tune": tune},
    }
    if fit.is_separated:
        del estimators["mle"]
    return {
        "title": f"Would ridge help to model {response}?",
        "seed": 0,
        "replicates": int(np.clip(round(LIKELIHOOD_WORK / size, -1), *LIKELIHOOD_REPLICATES)),
        "family": fit.loss.family,
        "design": {"kind": "table"} | design | {"scale": "unit_variance"},
        "estimators": estimators,
        "baseline": fit.baseline,
        "scenarios": {
            name: {"truth": {"intercept": each[0], "theta": each[1:]}} for name, each in truths.items()
        },
        "labels": {"scenario": "truth", "scenario.firth": "Firth's fit", "scenario.ridge": "the ridge fit"},
    }


class ConfigFile:
    """This is `config.yaml` in the output folder. A file that says anything else is never simply written over."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self.path = folder / "config.yaml"
        design = config["design"] | {"path": _seen_from(folder.resolve(), Path(config["design"]["path"]))}
        self._bytes = (_HEADER + to_text(config | {"design": design})).encode()

    def refuse_to_replace(self) -> None:
        if self._differs():
            raise InputError(
                f"{self.path} was edited, or is for another table or other options. Run it with `biasvar run`, "
                "choose another folder with -o, or use --overwrite, which keeps a copy of it."
            )

    def write(self) -> None:
        contents = {self.path: self._bytes}
        if self._differs():
            names = (self.path.with_name(f"config.{number}.yaml") for number in itertools.count(1))
            copy = next(name for name in names if not name.exists())
            contents = {copy: self.path.read_bytes()} | contents
            warnings.warn(f"the earlier {self.path} is kept as {copy.name}", BiasvarWarning, stacklevel=3)
        with replacing(*contents) as drafts:
            for draft, content in zip(drafts, contents.values(), strict=True):
                draft.write_bytes(content)

    def _differs(self) -> bool:
        try:
            return self.path.read_bytes() != self._bytes
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise InputError(
                f"cannot read {self.path}: {error.strerror}. Choose another folder with -o."
            ) from None


def _seen_from(folder: Path, table: Path) -> str:
    """Return the table's path, which is relative if the two share a folder, so that they can move together."""
    shared = folder.parts[:2] == table.parts[:2]
    return Path(os.path.relpath(table, folder) if shared else table).as_posix()
