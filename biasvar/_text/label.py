"""Labels, which are text with pieces of mathematics, and the phrases that are built from them.

Whatever names an estimator, a key or a metric is a `Label`. It writes itself for each format, so a user's text is
escaped in one place and a formula stays a formula.
"""

import html
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from biasvar._text.escaping import for_latex, for_markdown
from biasvar._text.formula import drawing, formula, needs_ams

NAMED = 4  # in one list, beyond which the rest are counted


@dataclass(frozen=True)
class Maths:
    """A piece of a label that is a formula."""

    tex: str


@dataclass(frozen=True)
class Label:
    """Pieces of text and of mathematics. Labels and strings add up to labels, and `str` gives the plain form."""

    pieces: tuple[str | Maths, ...] = ()

    @classmethod
    def of(cls, *items: "str | Maths | Label") -> "Label":
        """Return these, one after another."""
        flat = [piece for item in items for piece in (item.pieces if isinstance(item, Label) else [item])]
        pieces: list[str | Maths] = []
        for is_text, run in itertools.groupby(filter(None, flat), key=lambda piece: isinstance(piece, str)):
            alike = list(run)
            pieces += ["".join(map(str, alike))] if is_text else alike
        return cls(tuple(pieces))

    @classmethod
    def written(cls, label: str | Mapping[str, str]) -> "Label":
        """Return the label for a config's string or `{tex: …}`."""
        return cls.of(label if isinstance(label, str) else Maths(label["tex"]))

    @classmethod
    def join(cls, labels: Iterable["str | Label"], separator: str = ", ") -> "Label":
        """Return those that are not empty, with the separator between them."""
        separated = [item for label in labels if label for item in (separator, label)]
        return cls.of(*separated[1:])

    def capitalised(self) -> "Label":
        """Return it for the start of a sentence. Symbols, formulas and names such as wrong_signs stay as they are."""
        first = self.pieces[0] if self.pieces else ""
        if not (isinstance(first, str) and re.match(r"[a-z]{2,}(?![A-Za-z0-9_])", first)):
            return self
        return Label.of(first[0].upper() + first[1:], *self.pieces[1:])

    def __add__(self, other: "str | Label") -> "Label":
        return Label.of(self, other)

    def __radd__(self, other: str) -> "Label":
        return Label.of(other, self)

    def __bool__(self) -> bool:
        return bool(self.pieces)

    def __str__(self) -> str:
        return self.plain

    def __html__(self) -> str:
        """Return what Jinja writes for it, in place of escaped text."""
        return self.html

    @property
    def has_maths(self) -> bool:
        """Whether any piece is a formula."""
        return any(isinstance(piece, Maths) for piece in self.pieces)

    @property
    def needs_ams(self) -> bool:
        """Whether its LaTeX needs the packages amsmath and amssymb."""
        return any(isinstance(piece, Maths) and needs_ams(piece.tex) for piece in self.pieces)

    @property
    def plain(self) -> str:
        """The label for a terminal and for CSV, with its formulas in Unicode."""
        return "".join(piece if isinstance(piece, str) else formula(piece.tex).plain for piece in self.pieces)

    @property
    def latex(self) -> str:
        """The label as LaTeX."""
        return "".join(
            for_latex(piece) if isinstance(piece, str) else f"${formula(piece.tex).latex}$"
            for piece in self.pieces
        )

    @property
    def markdown(self) -> str:
        """The label as GitHub's Markdown."""
        return "".join(
            for_markdown(piece) if isinstance(piece, str) else _markdown_maths(piece) for piece in self.pieces
        )

    @property
    def html(self) -> str:
        """The label as HTML, with its formulas drawn."""
        return "".join(
            _text_as_html(piece) if isinstance(piece, str) else drawing(piece.tex) for piece in self.pieces
        )

    @property
    def matplotlib(self) -> str:
        """The label for a matplotlib text that follows the present `text.usetex` and `text.parse_math`."""
        from matplotlib import rcParams

        if rcParams["text.usetex"]:
            lacks_packages = self.needs_ams and "amssymb" not in rcParams["text.latex.preamble"]
            return for_latex(self.plain) if lacks_packages else self.latex
        return self.mathtext if rcParams["text.parse_math"] else self.plain

    @property
    def mathtext(self) -> str:
        """The label for a matplotlib text with `usetex=False` and `parse_math=True`."""
        written = ""
        for piece in self.pieces:
            if isinstance(piece, str):
                written += piece.replace("$", r"\$")
            else:
                gap = " " if written.endswith("\\") else ""  # or the backslash would escape the $
                written += f"{gap}${piece.tex}$"
        return written


def _text_as_html(text: str) -> str:
    """Return text as HTML, in which a browser will not break a line at the hyphen of 1e-05."""
    return re.sub(r"-?\d+(\.\d+)?e-\d+", r'<span class="number">\g<0></span>', html.escape(text))


def _markdown_maths(piece: Maths) -> str:
    """Return a formula for Markdown, without the characters that would end a table's cell or be read as markup."""
    latex = formula(piece.tex).latex
    commands = {r"\|": r"\Vert ", "|": r"\vert ", "<": r"\lt ", ">": r"\gt ", "*": r"\ast ", "](": "] ("}
    for sign, command in {r"\>": r"\:", **commands}.items():
        latex = latex.replace(sign, command)
    return f"${latex.strip()}$"


Words = str | Label


def short_list(labels: Sequence[Label]) -> Label:
    """Return a list such as 'a, b and c', or 'a, b, c and 5 others'."""
    if len(labels) > NAMED:
        labels = [*labels[: NAMED - 1], Label.of(f"{len(labels) - NAMED + 1:,} others")]
    return full_list(labels)


def full_list(labels: Sequence[Label], conjunction: str = "and") -> Label:
    """Return a list such as 'a, b and c', however long."""
    return Label.join([Label.join(labels[:-1]), *labels[-1:]], f" {conjunction} ")


def with_aside(label: Label, aside: Label) -> Label:
    """Return the label with the aside in brackets, unless that is empty."""
    return Label.of(label, " (", aside, ")") if aside else label
