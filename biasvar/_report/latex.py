"""Tables as booktabs floats, to `\\input` into a paper."""

import re
import unicodedata
from decimal import Decimal

from biasvar._report.tables import ERRORS_NOTE, TIE_MARK, Entry, Row, Table

LINES_PER_FLOAT = 36

_PREAMBLE = r"% Needs \usepackage{booktabs,graphicx}."
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau "
    "upsilon varphi chi psi omega"
)
_MATHS = (
    {chr(ord("α") + index): name if name == "o" else f"\\{name}" for index, name in enumerate(_GREEK.split())}
    | {letter: "\\" + unicodedata.name(letter).split()[-1].capitalize() for letter in "ΓΔΘΞΠΣΦΨΩ"}
    | {digit: f"{{}}^{value}" for value, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {digit: f"{{}}_{value}" for value, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {"Λ": r"\Lambda", "µ": r"\mu", "±": r"\pm", "−": "-", "×": r"\times", "·": r"\cdot", "∞": r"\infty"}
    | {"≤": r"\leq", "≥": r"\geq", "≈": r"\approx", "‖": r"\|", "→": r"\to", "°": r"{}^\circ"}
    | {"ᵀ": r"{}^\top", TIE_MARK: r"\dagger"}
)
_TEXT = (
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after \\ these would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {"—": "---", "–": "--", "‘": "`", "’": "'", "“": "``", "”": "''", "…": r"\dots{}", "€": r"\texteuro{}"}
    | dict(
        zip(
            "ßæÆœŒøØłŁ£",
            (rf"\{name}{{}}" for name in ["ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L", "pounds"]),
            strict=True,
        )
    )
    | {sign: rf"\ensuremath{{{maths}}}" for sign, maths in _MATHS.items()}
)
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_WITH_ERROR = re.compile(r"([\d.]+)(e[+−]\d+)? ± ([\d.]+(?:e[+−]\d+)?)")
_CONCISE_NOTE = "Brackets give the Monte Carlo standard error in units of the last digit."
_EXPONENT = re.compile(r"(?<=[\d)])e([+−-])0*(\d+)")


def to_latex(tables: list[Table]) -> str:
    return "\n\n".join([_PREAMBLE, *(text for table in tables for text in _floats(table))]) + "\n"


def _escape(text: str) -> str:
    plain = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(
        "-{}" if sign == following == "-" else _character(sign)
        for sign, following in zip(plain, plain[1:] + " ", strict=False)
    )


def _character(sign: str) -> str:
    if sign in _TEXT or " " <= sign <= "~":
        return _TEXT.get(sign, sign)
    letter, *accents = list(unicodedata.normalize("NFD", sign))
    if letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return rf"\{_ACCENTS[accents[0]]}{{{letter}}}"
    code = f"(U+{ord(sign):04X})"
    # XeLaTeX and LuaLaTeX can set any character; pdfLaTeX would stop at it.
    return rf"\ifdefined\Uchar {sign}\else{code}\fi{{}}" if sign.isprintable() else code


def _concise(match: re.Match[str]) -> str:
    """2.4598 ± 0.0012 as 2.4598(12), which lets a table fit the width of a page."""
    digits, power, error = match[1], match[2] or "", match[3]
    last_digit = int(Decimal(digits + power.replace("−", "-")).as_tuple().exponent)
    return f"{digits}({Decimal(error.replace('−', '-')).scaleb(-last_digit):.0f}){power}"


def _entry(entry: Entry, is_number: bool) -> str:
    pieces = (
        _EXPONENT.split(_WITH_ERROR.sub(_concise, entry.marked_text)) if is_number else [entry.marked_text]
    )
    text = _escape(pieces[0])
    for sign, power, rest in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        text += (
            rf"${{}}\times10^{{{'-' * (sign != '+')}{power}}}$" + " " * rest.startswith(" ") + _escape(rest)
        )
    return rf"{{\bfseries\boldmath {text}}}" if entry.mark == "best" else text


def _pages(rows: list[Row]) -> list[list[Row]]:
    """A float cannot break across pages. Break between cells where a cell fits on one."""
    blocks: list[list[Row]] = []
    for row in rows:
        if not blocks or blocks[-1][0].heading != row.heading or len(blocks[-1]) == LINES_PER_FLOAT:
            blocks.append([])
        blocks[-1].append(row)
    pages: list[list[Row]] = []
    for block in blocks:
        joined = pages[-1] + block if pages else []
        if joined and len(joined) + len({row.heading for row in joined}) <= LINES_PER_FLOAT:
            pages[-1] = joined
        else:
            pages.append(block)
    return pages


def _floats(table: Table) -> list[str]:
    first, *others = _pages(table.rows)
    floats = [_float(table, f"{table.title}. {table.note.replace(ERRORS_NOTE, _CONCISE_NOTE)}", first)]
    floats += [_float(table, f"{table.title}, continued.", rows) for rows in others]
    # LaTeX holds only so many floats that wait for a page.
    return [text + "\n\\clearpage" * (index % 8 == 7) for index, text in enumerate(floats)]


def _float(table: Table, caption: str, rows: list[Row]) -> str:
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_escape(caption)}}}",
        r"\medskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(table.labels)}{'r' * len(table.quantities)}}}",
        r"\toprule",
        " & ".join(map(_escape, table.header)) + r" \\",
    ]
    heading = None
    for row in rows:
        if row.heading != heading:
            heading = row.heading
            spanning = rf"\multicolumn{{{len(table.header)}}}{{l}}{{\itshape {_escape(heading)}}} \\"
            lines += [r"\midrule", *[spanning] * bool(heading)]
        entries = (_entry(entry, column >= len(table.labels)) for column, entry in enumerate(row.entries))
        lines.append(" & ".join(entries) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}"])
