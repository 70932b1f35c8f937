"""The `biasvar` command: its arguments, and how it ends. `commands.py` has what each command does.

This module imports nothing heavy, so that `--help` answers at once.
"""

import contextlib
import errno
import io
import os
import signal
import sys
import traceback
from argparse import Action, ArgumentParser
from collections.abc import Callable, Sequence
from typing import Any

from biasvar._errors import InputError, RunError
from biasvar._text.escaping import printable
from biasvar._text.names import FIGURES, FORMATS, PARTS, STATISTICS, STYLES, TABLE_FORMATS
from biasvar._version import __version__

BAD_INPUT, UNFINISHED, INTERRUPTED = 2, 3, 130


def script() -> int:
    """Run the `biasvar` command, and return its exit status."""
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and turn every way in which it can end into a message and an exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a redirected config must be UTF-8 on every system
            stream.reconfigure(encoding="utf-8", errors="replace")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _execute(argv)
    except (InputError, RunError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else UNFINISHED
    except KeyboardInterrupt:
        print("interrupted; the same command continues from the checkpoint", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return UNFINISHED
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            what = printable(str(error.filename or "the output"))
            print(
                f"error: cannot write {what}: {error.strerror}. Free some space, or write elsewhere.",
                file=sys.stderr,
            )
            return UNFINISHED
        traceback.print_exc()
        print(f"error: could not finish: {type(error).__name__}: {printable(str(error))}", file=sys.stderr)
        return UNFINISHED
    finally:
        signal.signal(signal.SIGTERM, previous)


def _execute(argv: Sequence[str] | None) -> int:
    try:
        arguments = _parser().parse_args(argv)
        _require_unicode(getattr(arguments, "set", ()))
        from biasvar._cli import commands

        return commands.dispatch(arguments)
    finally:
        _flush_output()


def _require_unicode(assignments: Sequence[str]) -> None:
    """Refuse a --set whose bytes the terminal did not decode."""
    for text in assignments:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"--set {text}: is not valid Unicode. Set the terminal to UTF-8.") from None


def _flush_output() -> None:
    """Fail now, with a message, and not again when Python exits."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="biasvar",
        description="Monte Carlo studies of bias and variance, checked against exact theory.",
        epilog="The exit status is 0 if no check failed, 1 if a check failed or an estimator has no fit at all in some "
        "cell, 2 for bad input, 3 if the run could not finish, and 130 if it was interrupted.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"biasvar {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, text: str, *steps: Callable[[ArgumentParser], None]) -> None:
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        for add_arguments in steps:
            add_arguments(command)

    add(
        "run",
        "simulate a study, check it against theory, save it and draw it",
        _run_arguments,
        _add_output_folder,
        _add_strict,
    )
    add("check", "print a stored result's verdicts", _add_result_folder, _add_strict)
    add(
        "plot",
        "draw figures from a stored result into DIR/figures",
        _plot_arguments,
        _add_result_folder,
        _add_overwrite,
    )
    add(
        "report",
        "write an HTML report, and LaTeX and Markdown tables",
        _report_arguments,
        _add_result_folder,
        _add_overwrite,
    )
    add(
        "table",
        "print one table of a stored result, for a paper",
        _table_arguments,
        _add_table_file,
        _add_result_folder,
    )
    add(
        "replicates",
        "print the stored replicates as a tidy CSV table",
        _replicates_arguments,
        _add_table_file,
        _add_result_folder,
    )
    add("assess", "say what ridge would do for a table of data", _assess_arguments, _add_output_folder)
    add("init", "print an example config, with comments", _init_arguments)
    add("schema", "print the config's JSON Schema, for editors")
    return parser


def _run_arguments(command: ArgumentParser) -> None:
    command.add_argument("config", metavar="CONFIG", help="a YAML file")
    command.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set a dotted key to a YAML value; null removes it",
    )
    command.add_argument("--no-figures", action="store_true", help="draw nothing")
    command.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    command.add_argument(
        "--allow-import",
        action="append",
        default=[],
        metavar="MODULE",
        help="let the config name this module's functions and classes; it may lie beside the config",
    )
    command.add_argument(
        "--dry-run", action="store_true", help="print the cells, and the time and memory expected"
    )


def _plot_arguments(command: ArgumentParser) -> None:
    command.add_argument(
        "--figure",
        action="append",
        choices=FIGURES,
        metavar="NAME",
        help=f"the figure to draw: {', '.join(FIGURES)}; by default all that suit",
    )
    command.add_argument(
        "--format",
        action="append",
        choices=FORMATS,
        help="the files' format; by default png, or as the suffix of -o says",
    )
    command.add_argument(
        "--metric", metavar="M", help="the metric to draw, in the figures that have a choice"
    )
    command.add_argument(
        "--along", metavar="KEY", help="the swept key, or the unit of a path, for the x axis"
    )
    _add_selection(command)
    command.add_argument(
        "--show",
        nargs="+",
        action="extend",
        choices=PARTS,
        metavar="PART",
        help=f"draw only these parts: {', '.join(PARTS)}",
    )
    command.add_argument("--replicates", type=int, metavar="K", help="how many data sets to draw")
    command.add_argument(
        "--style", choices=STYLES, default="paper", help="what the figures are for; by default paper"
    )
    command.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="write the one figure that --figure names to this file, which is replaced",
    )


def _report_arguments(command: ArgumentParser) -> None:
    command.add_argument("--no-figures", action="store_true", help="leave the figures out of the page")


def _table_arguments(command: ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    command.add_argument(
        "--metric", required=True, metavar="M", help="the metrics, such as mse or coverage", **several
    )
    command.add_argument(
        "--rows",
        metavar="KEY",
        help="what the rows are: swept keys, scenario, estimator, coef, metric or path; by default the cells",
        **several,
    )
    command.add_argument(
        "--columns", metavar="KEY", help="what the columns are; by default the estimators", **several
    )
    command.add_argument("--no-mcse", dest="mcse", action="store_false", help="leave the standard errors out")
    _add_selection(command)
    command.add_argument(
        "--statistic",
        choices=STATISTICS,
        default="mean",
        help="how to sum up the replicates; by default mean",
    )
    command.add_argument(
        "--digits",
        type=int,
        metavar="N",
        help="decimal places; by default those that suit the standard error",
    )
    command.add_argument(
        "--format",
        choices=TABLE_FORMATS,
        help="the table's format; by default markdown, or as the suffix of -o says",
    )


def _replicates_arguments(command: ArgumentParser) -> None:
    command.add_argument(
        "--by",
        choices=("coef", "fit"),
        default="coef",
        help="a row for each coefficient (default), or for each fit",
    )


def _assess_arguments(command: ArgumentParser) -> None:
    command.add_argument(
        "table", metavar="TABLE", help="a text file, such as CSV, or an xlsx, xls or ods workbook"
    )
    command.add_argument("--response", required=True, metavar="NAME", help="the column to predict")
    command.add_argument(
        "--family",
        choices=("gaussian", "binomial", "poisson"),
        help="the model; by default binomial for a response with two values, and otherwise gaussian",
    )
    command.add_argument(
        "--columns",
        nargs="+",
        metavar="NAME",
        help="the predictors, separated by spaces; by default every other column of numbers or categories",
    )
    command.add_argument("--exclude", nargs="+", action="extend", metavar="NAME", help="columns to leave out")
    command.add_argument(
        "--categories",
        choices=("code", "omit"),
        help="code text and true/false columns as one input for each level (default), or omit them",
    )
    command.add_argument(
        "--na-values",
        nargs="+",
        action="extend",
        metavar="V",
        help="further marks of a missing value, such as -999",
    )
    command.add_argument(
        "--no-header",
        dest="header",
        action="store_false",
        help="the file has no names: call its columns 1, 2, …",
    )
    command.add_argument(
        "--encoding", metavar="NAME", help="a text file's encoding, such as cp1250; by default detected"
    )
    command.add_argument("--sheet", help="a workbook's sheet, by name or position")
    command.add_argument(
        "--missing", choices=("error", "drop"), default="error", help="what to do with incomplete rows"
    )
    command.add_argument(
        "--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where it is ambiguous"
    )


def _init_arguments(command: ArgumentParser) -> None:
    command.add_argument(
        "example", nargs="?", default="ridge", metavar="EXAMPLE", help="the example's name; by default ridge"
    )
    command.add_argument("--list", action="store_true", help="name the examples")
    command.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="write it to this file, with its module beside it if it has one",
    )
    command.add_argument("--overwrite", action="store_true", help="replace those files if they differ")


def _add_output_folder(command: ArgumentParser) -> None:
    """Add the flags of the commands that simulate."""
    command.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        help="the folder for the result; by default results/NAME, after the file",
    )
    command.add_argument(
        "-j",
        "--jobs",
        type=int,
        metavar="N",
        help="the number of workers, which never changes the result; by default every core",
    )
    command.add_argument(
        "--overwrite",
        action="store_true",
        help="replace another study in DIR, and files of your own that have the names of outputs",
    )
    command.add_argument("--quiet", action="store_true", help="print only warnings and errors")


def _add_strict(command: ArgumentParser) -> None:
    command.add_argument(
        "--strict",
        action="store_true",
        help="also exit with 1 if a check is inconclusive, if nothing was checked, or if every fit failed at "
        "some point of a path",
    )


def _add_result_folder(command: ArgumentParser) -> None:
    command.add_argument("folder", metavar="DIR", help="a folder that `biasvar run` wrote")


def _add_overwrite(command: ArgumentParser) -> None:
    command.add_argument(
        "--overwrite",
        action="store_true",
        help="replace files of the same name that biasvar did not write, or that were edited",
    )


def _add_table_file(command: ArgumentParser) -> None:
    command.add_argument(
        "-o", "--output", metavar="FILE", help="write the table to this file, which is replaced"
    )


def _add_selection(command: ArgumentParser) -> None:
    """Add `--estimator` and `--at`, which become the arguments `estimators` and `at` of the Python function."""
    command.add_argument(
        "--estimator",
        dest="estimators",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="keep only these estimators",
    )
    command.add_argument(
        "--at",
        nargs="+",
        action=_ValuesByKey,
        metavar="KEY=VALUE",
        help="keep only these cells, path values or coefficients, as in noise.sigma=1,2",
    )


class _ValuesByKey(Action):
    """Gathers `KEY=VALUE` arguments as a list of values for each key. Commas separate several values."""

    def __call__(self, parser: Any, namespace: Any, assignments: Any, option: str | None = None) -> None:
        gathered = getattr(namespace, self.dest) or {}
        for assignment in assignments:
            key, _, values = assignment.partition("=")
            if not key or not values:
                parser.error(f"{option} {assignment}: expected KEY=VALUE, as in noise.sigma=2")
            gathered.setdefault(key, []).extend(map(_number_or_word, values.split(",")))
        setattr(namespace, self.dest, gathered)


def _number_or_word(text: str) -> int | float | str:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return text
