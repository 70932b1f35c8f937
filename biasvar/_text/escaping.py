"""Text as LaTeX, Markdown and a terminal must be given it, so that it stays text."""

import re
import sys
import unicodedata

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
    | {"ᵀ": r"{}^\top", "†": r"\dagger", "‡": r"\ddagger", "§": r"\S", "ℓ": r"\ell", "√": r"\surd"}
    | {"⁻": "{}^-", "⪯": r"\preceq", "↓": r"\downarrow"}
    | {sign: f"{{}}_{letter}" for sign, letter in zip("ₐᵢₘₜₓ", "aimtx", strict=True)}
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
_MATHS_ACCENTS = {"\u0302": r"\hat", "\u0303": r"\tilde", "\u0304": r"\bar"}
_MINUS = re.compile(r"(?<![^\s(=])-(?=\d)")
_SIGN_WITH_ACCENT = re.compile(f"[{''.join(_MATHS)}][{''.join(_MATHS_ACCENTS)}]|.")
# Markup, HTML, maths, and what would be turned into a link or an emoji.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#^{}@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def for_markdown(text: str) -> str:
    """Return text on one line, escaped for Markdown."""
    return _MARKUP.sub(r"\\\g<0>", _one_line(text))


def for_latex(text: str) -> str:
    """Return text on one line, escaped for LaTeX. Hyphens are kept from joining into a dash."""
    signs = _SIGN_WITH_ACCENT.findall(_MINUS.sub("−", unicodedata.normalize("NFC", _one_line(text))))
    return "".join(
        "-{}" if sign == following == "-" else _character(sign)
        for sign, following in zip(signs, [*signs[1:], ""], strict=False)
    )


def suits_pdflatex(text: str) -> bool:
    """Return whether `for_latex` can write every character of the text in a way that pdfLaTeX sets."""
    return all(map(_known, _SIGN_WITH_ACCENT.findall(unicodedata.normalize("NFC", _one_line(text)))))


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)


def _known(sign: str) -> str | None:
    """Return the LaTeX for a character, or for a symbol with its accent. It is None if pdfLaTeX has none."""
    if len(sign) == 2:
        return rf"\ensuremath{{{_MATHS_ACCENTS[sign[1]]}{{{_MATHS[sign[0]]}}}}}"
    if sign in _TEXT or " " <= sign <= "~":
        return _TEXT.get(sign, sign)
    letter, *accents = list(unicodedata.normalize("NFD", sign))
    if letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return rf"\{_ACCENTS[accents[0]]}{{{letter}}}"
    return None


def _character(sign: str) -> str:
    """Return the LaTeX for any character. One that the engine cannot set is shown by its code point."""
    if known := _known(sign):
        return known
    code = f"(U+{ord(sign):04X})"
    # XeLaTeX and LuaLaTeX can set any character; pdfLaTeX would stop at it.
    return rf"\ifdefined\Uchar {sign}\else{code}\fi{{}}" if sign.isprintable() else code


def printable(text: str) -> str:
    """Return text with escapes for the control characters that would steer a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


_PLAIN_SIGNS = {
    "−": "-",
    "≤": "<=",
    "≥": ">=",
    "≈": "~",
    "±": "+/-",
    "×": "x",
    "∞": "inf",
    "‖": "||",
    "\u0302": "^",
}


def encodable(text: str) -> str:
    """Return the text with whatever standard output cannot encode spelled out, such as λ as lambda.

    On Windows, Python writes to a file or a pipe in a code page such as cp1252, and `print` fails on the rest.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"

    def spelled(char: str) -> str:
        if char.encode(encoding, "ignore"):
            return char
        if (name := unicodedata.name(char, "")).startswith("GREEK SMALL LETTER"):
            return name.split()[-1].lower().replace("lamda", "lambda")
        return _PLAIN_SIGNS.get(char) or unicodedata.normalize("NFKC", char)

    return "".join(map(spelled, text)).encode(encoding, "backslashreplace").decode(encoding)
