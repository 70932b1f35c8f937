"""What each command does. Heavy libraries are imported by the command that needs them.

Results go to standard output, and progress and warnings to standard error.
"""

import contextlib
import json
import logging
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import biasvar
from biasvar._errors import BiasvarWarning, InputError
from biasvar._text.escaping import printable
from biasvar._text.names import FORMATS
from biasvar._text.progress import terminal_progress

if TYPE_CHECKING:
    import xarray as xr


def dispatch(arguments: Namespace) -> int:
    """Run the command that the arguments name, and return its exit status."""
    with _notices(getattr(arguments, "quiet", False)):
        return _COMMANDS[arguments.command](arguments) or 0


def _say(lines: Iterable[str]) -> None:
    """Print these lines to standard output, with control characters made harmless."""
    print(printable("\n".join(lines)), flush=True)


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


class _Notices(logging.Handler):
    """Prints the log to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        _tell(record.getMessage())


@contextlib.contextmanager
def _notices(quiet: bool) -> Iterator[None]:
    """Show warnings as plain lines on standard error, and the log as well unless `quiet`."""

    def show(message: Warning | str, *where: Any, **more: Any) -> None:
        _tell(f"warning: {message}")

    log, handler = logging.getLogger("biasvar"), _Notices()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", BiasvarWarning)
            # These pass between libraries, and a user cannot mend them.
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.showwarning = show
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _output(arguments: Namespace, source: str) -> Path:
    """Return the folder that -o names, or else one under results/ that is named after the source file."""
    return Path(arguments.output or Path("results") / (Path(source).stem.strip(".") or "result"))


def _status(result: "xr.DataTree", strict: bool) -> int:
    """Return the exit status that the verdicts call for."""
    from biasvar._results.verdicts import RunVerdict, lacks_an_estimator

    verdict = RunVerdict.of(result).verdict
    failed = verdict != "pass" if strict else verdict == "fail"
    return 1 if failed or lacks_an_estimator(result) else 0


def _run(arguments: Namespace) -> int:
    experiment = biasvar.Experiment.from_file(arguments.config, arguments.set)
    if arguments.dry_run:
        return _dry_run(experiment, arguments)
    output = _output(arguments, arguments.config)
    with terminal_progress(arguments.quiet) as progress:
        result = biasvar.run(
            experiment,
            output=output,
            jobs=arguments.jobs,
            figures=not arguments.no_figures,
            overwrite=arguments.overwrite,
            scheduler=arguments.scheduler,
            allow_import=arguments.allow_import,
            progress=progress,
        )
    if not arguments.quiet:
        from biasvar._simulate.folder import table_names

        files = ["result.nc", *table_names(result)]
        if not arguments.no_figures:
            files.append("figures/")
        _say([str(biasvar.overview(result)), "", f"Files in {output}: {', '.join(files)}"])
    return _status(result, arguments.strict)


def _dry_run(experiment: "biasvar.Experiment", arguments: Namespace) -> int:
    """Print the cells, and the time and memory that a pilot expects."""
    from biasvar._config import study_of
    from biasvar._simulate.pilot import forecast
    from biasvar._simulate.workers import local_workers

    workers = local_workers(arguments.jobs)
    expected = forecast(study_of(experiment), workers, arguments.allow_import)
    for message in expected.warnings:
        warnings.warn(message, stacklevel=1)
    lines = [f"{len(expected.plan.cells):,} cell(s):"]
    for cell in expected.plan.cells:
        problem, limit = cell.problem, "up to " if cell.settings.precision else ""
        size = f"n = {problem.n}, p = {problem.p}, {limit}{cell.settings.replicates:,} replicates"
        lines.append(f"  {cell.name}: {size}" if cell.name else f"  {size}")
    amount, unit = next(
        (expected.seconds / size, unit)
        for size, unit in ((3600, "h"), (60, "min"), (1, "s"))
        if expected.seconds > 2 * size or size == 1
    )
    pilot = f"from a pilot of {expected.pilot_seconds:.2g} s"
    lines.append(
        f"Expected time: about {amount:.3g} {unit} on {workers} worker(s), {pilot}, then some seconds to save"
    )
    _say([*lines, f"Expected memory: about {expected.memory / 1e6:,.0f} MB"])
    return 0


def _check(arguments: Namespace) -> int:
    from biasvar._report.summary.verdict import Verdict
    from biasvar._report.terminal import as_text
    from biasvar._results.labels import Labels
    from biasvar._results.parts import whole

    result = whole(biasvar.load(arguments.folder))
    table = biasvar.verdicts(result)
    counts = table.groupby(["estimator", "check", "verdict"], sort=False)["detail"].agg(["size", "first"])
    rows = [
        f"  {estimator}, {check}: {size:,} {verdict}" + (f" ({detail})" if verdict == "no theory" else "")
        for (estimator, check, verdict), size, detail in counts.itertuples()
    ]
    verdict = Verdict(result, Labels(result))
    passages = [*verdict.passages(shown_checks=20, stored_word=True), verdict.details()]
    _say([as_text("", passages), "", "By estimator and check:", *rows])
    return _status(result, arguments.strict)


def _folder(arguments: Namespace) -> Path:
    """Return the result's folder, which may have been given as its result.nc."""
    path = Path(arguments.folder)
    return path.parent if path.is_file() else path


def _plot(arguments: Namespace) -> None:
    from biasvar._results.files import OutputFiles
    from biasvar.plots._saving import figure_files

    keys = ("metric", "along", "estimators", "at", "show", "replicates")
    options = {key: value for key in keys if (value := getattr(arguments, key)) is not None}
    result, formats = biasvar.load(arguments.folder), arguments.format or ["png"]
    if arguments.output:
        formats = _one_format(arguments)
    contents = figure_files(
        result,
        arguments.figure,
        formats,
        style=arguments.style,
        tell=logging.getLogger("biasvar").info,
        **options,
    )
    if not arguments.output:
        _say(map(str, OutputFiles(_folder(arguments)).write(contents, arguments.overwrite)))
    elif len(contents) == 1:
        _write(Path(arguments.output), *contents.values())
    else:
        names = ", ".join(Path(name).stem for name in contents)
        raise InputError(f"-o takes one figure. Choose it with --figure, from: {names}.")


def _one_format(arguments: Namespace) -> list[str]:
    """Return the format of the figure that -o names."""
    suffix = Path(arguments.output).suffix.lower().removeprefix(".")
    formats = {*(arguments.format or ()), *([suffix] if suffix in FORMATS else ())}
    if len(formats) != 1:
        raise InputError(
            f"-o {arguments.output} needs one format. End the name in one of .{', .'.join(FORMATS)}, "
            "and leave --format out."
        )
    return list(formats)


def _write(path: Path, content: bytes) -> None:
    """Write the file that -o names. A shell's `>` cannot stand in for this: PowerShell's recodes the text."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another file with -o.") from None


def _report(arguments: Namespace) -> None:
    result = biasvar.load(arguments.folder)
    figures = () if arguments.no_figures else None
    _say(map(str, biasvar.report(result, _folder(arguments), overwrite=arguments.overwrite, figures=figures)))


def _table(arguments: Namespace) -> None:
    from biasvar._results.files import for_excel

    keys = ("rows", "columns", "estimators", "at", "statistic", "mcse", "digits")
    options = {key: getattr(arguments, key) for key in keys}
    suffix = Path(arguments.output or "").suffix.lower()
    options["format"] = arguments.format or {".tex": "latex", ".csv": "csv"}.get(suffix, "markdown")
    text = biasvar.table(biasvar.load(arguments.folder), arguments.metric, **options).removesuffix("\n")
    if arguments.output:
        content = f"{text}\n".encode()
        _write(Path(arguments.output), for_excel(content) if options["format"] == "csv" else content)
    else:
        _say([text])


def _replicates(arguments: Namespace) -> None:
    from biasvar._results.frames import to_csv
    from biasvar._results.parts import replicate_counts

    result = biasvar.load(arguments.folder)
    table = biasvar.replicates(result, arguments.by)
    if (stored := table["replicate"].max() + 1) < (total := replicate_counts(result).max()):
        warnings.warn(
            f"the result stores only the first {stored:,} of {total:,} replicates. To keep all, run with "
            f"--set store.samples={total}",
            BiasvarWarning,
            stacklevel=1,
        )
    if arguments.output:
        _write(Path(arguments.output), to_csv(table))
    else:
        _say(to_csv(table).decode().splitlines())


def _assess(arguments: Namespace) -> int:
    from biasvar._tables import Options

    keys = [*(option.name for option in fields(Options)), "family", "jobs", "overwrite"]
    options = {key: getattr(arguments, key) for key in keys}
    with terminal_progress(arguments.quiet) as progress:
        assessment = biasvar.assess(
            arguments.table, output=_output(arguments, arguments.table), progress=progress, **options
        )
    if not arguments.quiet:
        _say([str(assessment)])
    return _status(assessment.result, strict=False)


def _init(arguments: Namespace) -> None:
    """List the example configs, or print or write one of them."""
    package = Path(biasvar.__file__).parent
    # A wheel carries a copy of the checkout's configs.
    folder = package / "_examples" if (package / "_examples").is_dir() else package.parent / "configs"
    examples = {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.yaml"))}
    if arguments.list:
        titles = {
            name: text.partition("\ntitle:")[2].partition("\n")[0].strip(" '\"")
            for name, text in examples.items()
        }
        _say(f"{name:22}{title}" for name, title in titles.items())
        return
    name = arguments.example.removesuffix(".yaml")
    modules = {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.py")}
    if (text := (examples | modules).get(name)) is None:
        raise InputError(f"there is no example '{name}'. Choose from: {', '.join(examples)}.")
    if not arguments.output:
        sys.stdout.write(text)
        return
    files = {Path(arguments.output): text}
    if (module := f"{name}.py") in modules:  # the config imports it by this name
        files = {Path(arguments.output).parent / module: modules[module]} | files
    for path, content in files.items():
        if path.is_file() and path.read_bytes() != content.encode() and not arguments.overwrite:
            raise InputError(
                f"{path} exists. Move it, write elsewhere with -o, or replace it with --overwrite."
            )
    for path, content in files.items():
        _write(path, content.encode())
    _say(map(str, files))


def _schema(arguments: Namespace) -> None:
    from biasvar._config.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2, ensure_ascii=False))


_COMMANDS = {
    "run": _run,
    "check": _check,
    "plot": _plot,
    "report": _report,
    "table": _table,
    "replicates": _replicates,
    "assess": _assess,
    "init": _init,
    "schema": _schema,
}
