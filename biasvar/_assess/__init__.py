"""Say whether ridge would help on a user's table, by a study that needs no config.

1. `sample` checks the table's rows, and `models` says how each family of responses is fitted.
2. `fit` fits ridge and its baseline to the real response, and cross-validates both.
3. `study` writes the simulation that tries ridge on stand-ins for the truth, which is run like any other.
4. `advice` turns errors into gains, and gains into advice.
5. `answer` puts it all into words, with `tables` and `remarks`, as a document that the result stores.
"""

import functools
import json
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd
import xarray as xr

from biasvar._assess.advice import Advice
from biasvar._assess.answer import judge_aims, write_answer
from biasvar._assess.fit import TableFit, cross_validation, estimates, fit_table
from biasvar._assess.models import family_for
from biasvar._assess.sample import sample_of
from biasvar._assess.study import ConfigFile, study_config
from biasvar._assess.tables import BASELINE_NAMES
from biasvar._errors import BiasvarWarning, GridEdgeWarning, InputError, warning_settings_kept
from biasvar._report.page import report
from biasvar._report.terminal import as_text
from biasvar._results.document import GROUP, to_json
from biasvar._results.files import OutputFiles
from biasvar._results.parts import group
from biasvar._run import run_and_amend
from biasvar._simulate.folder import Folder
from biasvar._simulate.threads import single_threaded
from biasvar._tables import Frame, Options, Table, as_csv, as_source, without_constants
from biasvar._text.escaping import encodable
from biasvar._text.names import REPORT_FILES

__all__ = ["Assessment", "assess"]

FRAME_FILE = "dataframe.csv"

# The report draws few estimates, and a long path of them is large. No other number depends on this.
STORED = {"store.estimates": 100}


@dataclass(frozen=True)
class Assessment:
    """An assessment holds the ridge fit at `alpha`, in the table's units. `str()` gives the answer in words."""

    result: xr.DataTree = field(repr=False)
    alpha: float
    coefficients: dict[str, float]
    intercept: float

    def __str__(self) -> str:
        return encodable(str(self.result.attrs["assessment"]))

    @property
    def advice(self) -> dict[str, str]:
        """Return "ridge", "either", "undecided" or the baseline's name for `coefficients`, `own_rows` and `new_rows`.

        The baseline is "least squares", "maximum likelihood" or "Firth's estimate".
        """
        return {str(aim): str(fit) for aim, fit in group(self.result, GROUP)["advice"].to_series().items()}

    @property
    def estimates(self) -> pd.DataFrame:
        """Return, by input: `ols` with its standard error `ols_se`, `ridge` at `alpha`, and `vif`.

        A logistic or Poisson model has `mle`, `mle_se`, `firth` and `firth_se` in place of the first two.
        """
        return estimates(group(self.result, GROUP))

    @property
    def cross_validation(self) -> pd.DataFrame:
        """Return, for the baseline and ridge: the held-out `mse` or `log_loss`, its `_diff`, and the `_se` of each."""
        return cross_validation(group(self.result, GROUP))

    @property
    def alphas(self) -> pd.Series:
        """Return the α that each rule of `tuned_ridge` chooses on the real response."""
        return group(self.result, GROUP)["rule_alpha"].to_series().rename("alpha")

    @property
    def effective_df(self) -> float:
        """Return ridge's degrees of freedom at `alpha`, besides the intercept."""
        return float(group(self.result, GROUP)["effective_df"])


def assess(
    table: str | os.PathLike[str] | pd.DataFrame,
    *,
    response: str | int,
    family: Literal["gaussian", "binomial", "poisson"] | None = None,
    columns: Sequence[str | int] | None = None,
    sheet: str | int | None = None,
    missing: Literal["error", "drop"] = "error",
    decimal: Literal[".", ","] | None = None,
    categories: Literal["code", "omit"] | None = None,
    exclude: Sequence[str | int] | None = None,
    na_values: Sequence[str | float] | str | float | None = None,
    header: bool = True,
    encoding: str | None = None,
    output: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Assessment:
    """Simulate what ridge would gain over least squares, or over maximum likelihood, on a table of data.

    Args:
        table: a pandas DataFrame, or the path of a text file or a workbook.
        response: the column to predict. It holds numbers, or two words such as no and yes.
        family: by default "binomial" for a response with two values, and otherwise "gaussian". Counts take "poisson".
        columns: the inputs; by default every other column of numbers or categories, but no row labels or dates.
        sheet: a workbook's sheet, by name or by position from 1.
        missing: "drop" drops incomplete rows and counts them.
        decimal: the decimal mark, where the file leaves it ambiguous.
        categories: text and true/false columns are coded, as an input `Name=level` for each level but the first.
            "omit" leaves them out.
        exclude: columns to leave out.
        na_values: further words or numbers that mark a missing value, such as -999.
        header: False for a file without names, whose columns are then named 1, 2, …
        encoding: a text file's; detected by default.
        output: a folder for the result files, the report and `config.yaml`. Without it nothing is written.
        jobs: local workers; every core by default.
        overwrite: replace another study in `output`, and files of your own that have the names of outputs.
            A `config.yaml` that differs is kept under another name.
        progress: called with the fits done and the fits planned.

    Raises:
        InputError: the table or the folder cannot be used. Nothing was run.
        RunError: the run could not finish. The same call continues it.
    """
    source = as_source(table)
    options = Options.of(
        response=response,
        columns=columns,
        sheet=sheet,
        missing=missing,
        decimal=decimal,
        categories=categories,
        exclude=exclude,
        na_values=na_values,
        header=header,
        encoding=encoding,
    )
    if options.response is None:
        raise InputError("`response` is needed. Name the column to predict.")
    data, options = without_constants(source, options)
    name = str(data.response_name)
    with single_threaded:
        sample, described = sample_of(data, str(source)), f"{source}: {name!r}"
        fit = fit_table(sample, family_for(sample.response, family, described), described)
        config = study_config(fit, {"path": source} | options.as_keys(), name)
    config_file, data_files = None, {}
    if output is not None:
        saved = config
        if isinstance(source, Frame):  # config.yaml can only name a file
            data_files[FRAME_FILE], file_options = as_csv(data)
            saved = study_config(
                fit, {"path": Path(output).resolve() / FRAME_FILE} | file_options.as_keys(), name
            )
        config_file, outputs = ConfigFile(Path(output), saved), OutputFiles(Path(output))
        outputs.require_room([config_file.path.name])
        if not overwrite:
            config_file.refuse_to_replace()
        outputs.check([*REPORT_FILES, *data_files], overwrite)
    with (
        warning_settings_kept(),
        warnings.catch_warnings(record=True, action="always", category=BiasvarWarning) as caught,
    ):
        result = run_and_amend(
            config,
            overrides=STORED,
            output=output,
            jobs=jobs,
            figures=False,
            overwrite=overwrite,
            progress=progress,
            amend=functools.partial(_amend, data, fit, caught),
        )
    for each in caught:
        if each.category is not GridEdgeWarning:
            warnings.warn(each.message, stacklevel=2)
    if config_file:
        with Folder(config_file.path.parent, overwrite=overwrite) as folder:
            OutputFiles(folder.path).write(data_files, overwrite)
            config_file.write()
            report(result, folder.path, overwrite=overwrite)
    found = group(result, GROUP)
    coefficients = dict(zip(data.names, found["ridge"].values.tolist(), strict=True))
    return Assessment(result, float(found["chosen_alpha"]), coefficients, float(found["ridge_intercept"]))


def _amend(table: Table, fit: TableFit, caught: list[warnings.WarningMessage], result: xr.DataTree) -> None:
    """Add the answer, so that reports and figures that are made later from the result alone have it."""
    # The grid's ends are as good as least squares and the mean, so a wider one would change nothing.
    harmless = {str(each.message) for each in caught if each.category is GridEdgeWarning}
    result.attrs["warnings"] = json.dumps(
        [text for text in json.loads(result.attrs["warnings"]) if text not in harmless]
    )
    found, aims = fit.to_dataset(), judge_aims(fit, result)
    passages = write_answer(table, fit, found, result, aims)
    baseline = BASELINE_NAMES[fit.baseline]
    advice = [baseline if aim.advice is Advice.BASELINE else str(aim.advice) for aim in aims.values()]
    found["advice"] = xr.DataArray(advice, coords={"aim": list(aims)})
    result[GROUP] = xr.DataTree(found.assign_attrs(response=table.response_name, answer=to_json(passages)))
    result.attrs["assessment"] = as_text(result.attrs["title"], passages)
