"""An answer as plain text."""

import math
import re
from collections.abc import Iterable

import jinja2

from biasvar._report.summary.answer import Answer
from biasvar._report.summary.contests import Contest
from biasvar._report.summary.verdict import Verdict
from biasvar._results.coverage import HEADING
from biasvar._results.labels import Label
from biasvar._results.ranking import NOT_COMPARABLE, Placing, Ranking
from biasvar._text.escaping import printable

SHOWN_CELLS = 12
SHOWN_CHECKS = 4

Lines = list[str | Label]


def to_text(answer: Answer) -> str:
    """The first paragraph says what was found, and the others give the numbers behind it."""
    verdict = answer.verdict
    title = f"{answer.title or 'biasvar'}: {answer.size}"
    return _joined(
        [title, *_verdict(verdict, verdict.shown_word), *answer.findings],
        _under("Warnings", answer.warnings),
        _checks(verdict, SHOWN_CHECKS),
        *(_under(estimator, lines) for estimator, lines in answer.remarks),
        [answer.precision] if answer.precision else [],
        *map(_by_cell if answer.is_sweep else _ranking, answer.contests),
        _coverage(answer),
        _under(answer.further_heading, answer.further),
    )


def verdict_text(verdict: Verdict, shown_checks: int) -> str:
    """The verdict alone, always under its stored word."""
    return _joined([*_verdict(verdict, verdict.word.upper()), *_checks(verdict, shown_checks)])


def _joined(*paragraphs: Lines) -> str:
    return printable("\n\n".join("\n".join(map(str, lines)) for lines in paragraphs if lines))


def _under(heading: str | Label, lines: Iterable[str | Label]) -> Lines:
    indented = [f"  {line}" for line in lines]
    return [f"{heading}:", *indented] if indented else []


def _verdict(verdict: Verdict, word: str) -> Lines:
    meaning, *advice = verdict.sentences
    return [*verdict.unfitted, f"Verdict: {word}. {meaning}" if word else f"Verdict: {meaning}", *advice]


def _checks(verdict: Verdict, shown: int) -> Lines:
    lines: Lines = [*verdict.details]
    for heading, rows in verdict.troubles.items():
        lines += _under(heading, rows.most_striking(shown))
    return lines


def _number(contest: Contest, placing: Placing) -> str:
    exact = f"exact {contest.exact(placing)}" if contest.exact(placing) else ""
    return "  ".join(filter(None, [contest.value(placing), exact, contest.difference(placing)]))


def _ranking(contest: Contest) -> Lines:
    name_width = max(len(contest.estimator(each).plain) for each in contest.placings)
    place_width = max(len(contest.place(each).plain) for each in contest.placings)
    is_unopposed = contest.has_rivals and len(contest.rankings[0].compared) < 2
    return _under(
        f"{contest.loss.capitalised()}, best first (* the best, and those that cannot be told from it)",
        (
            f"{'*' if each.leads and not is_unopposed else ' '} {contest.estimator(each).plain:{name_width}}  "
            f"{contest.place(each).plain:{place_width}}  {_number(contest, each)}"
            for each in contest.placings
        ),
    )


def _by_cell(contest: Contest) -> Lines:
    heading = f"Least {contest.loss} in each cell, with those that cannot be told from it"
    cells = list(zip(contest.cells, contest.rankings, strict=True))
    if not contest.has_rivals:
        heading = f"{contest.loss.capitalised()} by cell, least first"
        cells.sort(key=lambda each: each[1].placings[0].cost if each[1].placings else math.inf)
    lines = [f"{cell}: {_leaders(contest, ranking)}" for cell, ranking in cells[:SHOWN_CELLS]]
    if len(cells) > SHOWN_CELLS:
        lines.append(f"… and {len(cells) - SHOWN_CELLS:,} more cells in summary.csv")
    return _under(heading, lines)


def _leaders(contest: Contest, ranking: Ranking) -> str:
    if not ranking.placings:
        return "no value"
    first, *ties = ranking.leaders
    line = f"{Label.join([contest.name(first), *map(contest.marked_name, ties)])}  {_number(contest, first)}"
    left_out = [contest.estimator(each) for each in ranking.placings[1:] if not each.comparable]
    return line + (f"; {NOT_COMPARABLE}: {Label.join(left_out)}" if left_out else "")


def _coverage(answer: Answer) -> Lines:
    lines: Lines = []
    for finding in answer.coverage:
        first, *others = finding.lines
        lines += [f"{finding.estimator}: {first}", *(f"  {line}" for line in others)]
    return _under(f"{HEADING} (coefficients.csv has every case)", lines)


# An answer as HTML. The report's page uses the same templates.


def templates(*packages: str) -> jinja2.Environment:
    """Those of the answer, and those of any further packages. Text is escaped, and a label writes itself."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(name) for name in (*packages, "biasvar._report.summary")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "opening": Label.capitalised,
        "thousands": "{:,}".format,
        "prose": Label.of,
        "unbroken": _unbroken,
    }
    environment.globals["COVERAGE_HEADING"] = HEADING
    return environment


def _unbroken(words: str | Label) -> str:
    """As HTML in which a line does not break beside the signs = and ±."""
    return re.sub(" ([=±]) ", r"&nbsp;\1&nbsp;", Label.of(words).html)


def for_notebook(answer: Answer) -> str:
    return templates().get_template("notebook.html").render(answer=answer)
