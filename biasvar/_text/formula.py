"""A label's mathematics, which a config gives as `{tex: …}`.

A formula is checked once, when the config is read. It is then written as plain text for a terminal, as LaTeX for
tables, and as a drawing for the page. Figures hand it to matplotlib as it is.
"""

import functools
import html
import re
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Discriminator, Tag, field_validator

from biasvar._errors import InputError
from biasvar._schema import Spec, Text, form_of, suggestion
from biasvar._text.escaping import for_latex

# The commands that a formula may use: those that both matplotlib's mathtext and LaTeX know.
# Nothing else reaches a LaTeX file, so a label can neither stop its compilation nor read a file into it.
_SYMBOLS = """
    Delta Downarrow Gamma Im Lambda Leftarrow Leftrightarrow Longleftarrow Longleftrightarrow Longrightarrow
    Omega P Phi Pi Psi Re Rightarrow S Sigma Theta Uparrow Updownarrow Upsilon Vert Xi aleph alpha amalg angle
    approx ast asymp backslash beta bigcap bigcirc bigcup bigodot bigoplus bigotimes bigsqcup bigtriangledown
    bigtriangleup biguplus bigvee bigwedge bot bowtie bullet cap cdot cdotp cdots chi circ clubsuit colon cong
    coprod copyright cup dag dagger dashv ddag ddagger ddots delta diamond diamondsuit div doteq dots
    downarrow ell emptyset epsilon equiv eta exists flat forall frown gamma geq gg hbar heartsuit
    hookleftarrow hookrightarrow imath in infty int iota jmath kappa lambda langle lbrace lbrack lceil ldots
    leftarrow leftharpoondown leftharpoonup leftrightarrow leq lfloor ll longleftarrow longleftrightarrow
    longmapsto longrightarrow mapsto mid models mp mu nabla natural ne nearrow neg neq ni notin nu nwarrow
    odot oint omega ominus oplus oslash otimes parallel partial perp phi pi pm prec preceq prime prod propto
    psi rangle rbrace rbrack rceil rfloor rho rightarrow rightharpoondown rightharpoonup rightleftharpoons
    searrow setminus sharp sigma sim simeq slash smile spadesuit sqcap sqcup sqsubseteq sqsupseteq star subset
    subseteq succ succeq sum supset supseteq swarrow tau theta times to top triangle triangleleft
    triangleright uparrow updownarrow uplus upsilon varepsilon varphi varpi varrho varsigma vartheta vdash
    vdots vee vert wedge wp wr xi zeta
"""
_AMS_SYMBOLS = """
    Bumpeq Cap Cup Doteq Finv Game Join Lleftarrow Lsh Rrightarrow Rsh Subset Supset Vdash Vvdash approxeq
    backepsilon backprime backsim backsimeq barwedge because beth between bigstar blacksquare blacktriangle
    blacktriangledown blacktriangleleft blacktriangleright boxdot boxminus boxplus boxtimes bumpeq checkmark
    circeq circlearrowleft circlearrowright circledR circledS circledast circledcirc circleddash complement
    curlyeqprec curlyeqsucc curlyvee curlywedge curvearrowleft curvearrowright daleth dashleftarrow
    dashrightarrow digamma divideontimes doteqdot dotplus doublebarwedge downdownarrows downharpoonleft
    downharpoonright eqcirc eqsim eqslantgtr eqslantless eth fallingdotseq geqq geqslant ggg gimel gnapprox
    gneqq gnsim gtrapprox gtrdot gtreqless gtreqqless gtrless gtrsim hslash iiiint iiint iint intercal leadsto
    leftarrowtail leftleftarrows leftrightarrows leftrightharpoons leftrightsquigarrow leftthreetimes leqq
    leqslant lessapprox lessdot lesseqgtr lesseqqgtr lessgtr lesssim lhd llcorner lll lnapprox lneqq lnsim
    looparrowleft looparrowright lrcorner ltimes maltese measuredangle mho multimap nLeftarrow nLeftrightarrow
    nRightarrow nVDash nVdash ncong nexists ngeq ngtr nleftarrow nleftrightarrow nleq nless nmid nparallel
    nprec nrightarrow nsim nsubseteq nsucc nsupseteq ntriangleleft ntrianglelefteq ntriangleright
    ntrianglerighteq nvDash nvdash pitchfork precapprox preccurlyeq precnapprox precnsim precsim rhd
    rightarrowtail rightleftarrows rightrightarrows rightsquigarrow rightthreetimes risingdotseq rtimes
    smallsetminus sphericalangle sqsubset sqsupset subseteqq subsetneq subsetneqq succapprox succcurlyeq
    succnapprox succnsim succsim supseteqq supsetneq supsetneqq therefore triangledown trianglelefteq
    triangleq trianglerighteq twoheadleftarrow twoheadrightarrow ulcorner unlhd unrhd upharpoonleft
    upharpoonright upuparrows urcorner vDash varkappa varnothing varpropto vartriangle vartriangleleft
    vartriangleright veebar yen
"""
_FUNCTIONS = """
    Pr arccos arcsin arctan arg cos cosh cot coth csc deg det dim exp gcd hom inf ker lg lim liminf limsup ln
    log max min sec sin sinh sup tan tanh
"""

SYMBOLS = {f"\\{name}" for name in (_SYMBOLS + _AMS_SYMBOLS).split()}
FUNCTIONS = {f"\\{name}" for name in _FUNCTIONS.split()}
# Each with the combining character that stands for it in plain text.
ACCENTS = {
    r"\hat": "\u0302",
    r"\widehat": "\u0302",
    r"\tilde": "\u0303",
    r"\widetilde": "\u0303",
    r"\bar": "\u0304",
    r"\overline": "\u0304",
    r"\grave": "\u0300",
    r"\acute": "\u0301",
    r"\breve": "\u0306",
    r"\dot": "\u0307",
    r"\ddot": "\u0308",
    r"\mathring": "\u030a",
    r"\vec": "\u20d7",
    r"\overrightarrow": "\u20d7",
    r"\overleftarrow": "\u20d6",
}
# Each with what stands for it in plain text.
SIGNS = {
    **dict.fromkeys([r"\,", r"\:", r"\>", r"\;", "\\ ", "~", r"\quad", r"\qquad", r"\enspace"], " "),
    **dict.fromkeys([r"\!", r"\left", r"\right", r"\middle"], ""),
    **{f"\\{sign}": sign for sign in "{}%#$_"},
    r"\|": "‖",
}
FONTS = {rf"\math{name}" for name in ("rm", "it", "bf", "sf", "tt", "cal", "bb", "frak")} | {r"\boldsymbol"}
FONT_SWITCHES = {r"\rm", r"\it", r"\bf", r"\sf", r"\tt", r"\cal"}
# Each with the form of its two arguments in plain text.
PAIRS = {
    r"\frac": "{0}/{1}",
    r"\dfrac": "{0}/{1}",
    r"\binom": "C({0}, {1})",
    r"\overset": "{1}^{0}",
    r"\underset": "{1}_{0}",
}
KNOWN = {
    *SYMBOLS,
    *FUNCTIONS,
    *ACCENTS,
    *SIGNS,
    *FONTS,
    *FONT_SWITCHES,
    *PAIRS,
    r"\sqrt",
    r"\text",
    r"\operatorname",
}
# These need the packages amsmath and amssymb.
FROM_AMS = {f"\\{name}" for name in _AMS_SYMBOLS.split()} | {
    *(r"\mathbb", r"\mathfrak", r"\boldsymbol", r"\operatorname"),
    *(r"\dfrac", r"\binom", r"\overset", r"\underset"),
}


MAX_LENGTH = 300
MAX_DEPTH = 8  # mathtext's time grows steeply with it

_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|.", re.DOTALL)
_SCRIPTS = {
    "^": dict(zip("0123456789+-()niT⊤⊺′*∗", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁿⁱᵀᵀᵀ′**", strict=True)),
    "_": dict(zip("0123456789+-()", "₀₁₂₃₄₅₆₇₈₉₊₋₍₎", strict=True)),
}


class Formula(NamedTuple):
    """A piece of mathematics, written both as plain text and as LaTeX."""

    plain: str
    latex: str


@functools.lru_cache(maxsize=1024)
def formula(tex: str) -> Formula:
    """Return a formula as plain text and as LaTeX. It is refused unless both mathtext and LaTeX can set it."""
    _require_known_tokens(tex)
    from matplotlib.mathtext import MathTextParser  # late, since most studies have no formula

    try:
        read = _Reader(tex).whole()
        MathTextParser("path").parse(f"${tex}$")
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        cause = re.sub(r"^\w+: |\s*\(at char.*", "", str(error).strip().splitlines()[-1])
        raise InputError(
            f"matplotlib's mathtext cannot read {tex} ({cause}). Check its braces and arguments."
        ) from None
    return Formula(plain=" ".join(read.plain.split()), latex=read.latex)


def needs_ams(tex: str) -> bool:
    """Return whether LaTeX needs the packages amsmath and amssymb for a formula."""
    return not FROM_AMS.isdisjoint(_TOKEN.findall(tex))


@functools.lru_cache(maxsize=1024)
def drawing(tex: str) -> str:
    """Return a formula as HTML that needs no font, and takes the size and colour of the text around it.

    The glyphs' outlines are inline SVG. The plain form lies over them unseen, so that it can be copied and found.
    """
    from matplotlib.font_manager import FontProperties
    from matplotlib.path import Path
    from matplotlib.textpath import TextPath

    name = html.escape(formula(tex).plain)
    path = TextPath((0, 0), f"${tex}$", size=100, prop=FontProperties(math_fontfamily="stix"))
    letters = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
    outline = "".join(
        letters[code] + " ".join(f"{x:.1f} {-y:.1f}" for x, y in points.reshape(-1, 2))
        if code in letters
        else "Z"
        for points, code in path.iter_segments(simplify=False)
    )
    left, bottom, width, height = path.get_extents().padded(4).bounds
    em = 1.15 / 100  # STIX's letters are small beside those of a screen font
    unseen = (
        f"display:inline-block;width:{width * em:.3f}em;margin-right:{-width * em:.3f}em;"
        "overflow:clip;color:transparent;forced-color-adjust:none"
    )
    return (
        f'<span style="white-space:nowrap"><span aria-hidden="true" style="{unseen}">{name}</span>'
        f'<svg class="maths" role="img" aria-label="{name}" fill="currentColor" '
        f'viewBox="{left:.1f} {-bottom - height:.1f} {width:.1f} {height:.1f}" '
        f'style="display:inline;width:{width * em:.3f}em;height:{height * em:.3f}em;'
        f'vertical-align:{bottom * em:.3f}em"><path d="{outline}"/></svg></span>'
    )


def _require_known_tokens(tex: str) -> None:
    """Refuse a formula that is too long, or has a character or a command that is not allowed."""
    if len(tex) > MAX_LENGTH:
        raise InputError(f"has {len(tex):,} characters. Shorten it to {MAX_LENGTH} at most.")
    if not tex.isprintable():
        raise InputError(
            "has a control character, which a backslash can turn into. "
            r"Write it on one line, as '\theta' in YAML or r'\theta' in Python."
        )
    for token in _TOKEN.findall(tex):
        if token == "$":
            raise InputError(r"is mathematics already. Leave out the $ signs, and put words in \text{…}.")
        if token in "%#&":
            fix = "Leave it out" if token == "&" else f"Write \\{token}"
            raise InputError(f"has {token}, which means something else to LaTeX. {fix}.")
        if token.startswith("\\") and token not in KNOWN:
            hint = suggestion(token, sorted(KNOWN))
            fix = hint if hint.startswith("Did") else "Write it another way, or give the label as text."
            raise InputError(
                f"has {token}, which is not known to both matplotlib's mathtext and LaTeX. {fix}"
            )


class _Reader:
    r"""Reads a formula's structure, and braces every argument: LaTeX stops at x^\hat y, which mathtext takes."""

    def __init__(self, tex: str) -> None:
        self._tokens, self._depth = _TOKEN.findall(tex)[::-1], 0

    def whole(self) -> Formula:
        """Read the whole formula."""
        read = self._until("")
        if not read.plain.strip():
            raise InputError("shows nothing. Write a formula, or remove the label.")
        return read

    def _next(self) -> str:
        return self._tokens.pop() if self._tokens else ""

    def _next_visible(self) -> str:
        while (token := self._next()) == " ":
            pass
        return token

    def _until(self, end: str) -> Formula:
        """Read items up to the token `end`."""
        plain, latex, scripts = "", "", ""  # the scripts that the last symbol has
        while (token := self._next()) != end:
            if token in ("^", "_", "'"):
                # LaTeX joins primes to a superscript that follows them at once, and to no other.
                joined = token != "_" and latex.endswith("'")
                kind = "_" if token == "_" else "^"
                if kind in scripts and not joined:
                    raise InputError(
                        "has two subscripts or superscripts on one symbol. Group them in braces."
                    )
                scripts += kind
            elif token != " ":
                scripts = ""
            item = self._item(token)
            plain, latex = plain + item.plain, _followed_by(latex, item.latex)
        return Formula(plain, latex)

    def _argument(self) -> Formula:
        """Read one argument. Its LaTeX is in braces, whether or not it was written in them."""
        token = self._next_visible()
        if token in ("", "}", "^", "_", r"\left", r"\right", r"\middle"):
            raise InputError("has a command, ^ or _ without its argument. Add that, in braces.")
        item = self._item(token)
        return item if token == "{" else Formula(item.plain, f"{{{item.latex}}}")

    def _item(self, token: str) -> Formula:
        """Read the item that starts with this token: a symbol, a group, or a command with its arguments."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(f"is nested more than {MAX_DEPTH} levels deep. Simplify it.")
        item = self._with_arguments(token) or _symbol(token)
        self._depth -= 1
        return item

    def _with_arguments(self, token: str) -> Formula | None:
        """Read the rest of a group or of a command. Return None for a token that stands alone."""
        if token == "{":
            group = self._until("}")
            return Formula(group.plain, f"{{{group.latex}}}")
        if token in (r"\text", r"\operatorname"):
            words = self._words(token)
            command = r"\textrm" if token == r"\text" else token  # which needs no package
            return Formula(words, f"{command}{{{for_latex(words)}}}")
        if token in PAIRS:
            first, second = self._argument(), self._argument()
            plain = PAIRS[token].format(_bracketed(first.plain), _bracketed(second.plain))
            return Formula(plain, token + first.latex + second.latex)
        if token == r"\sqrt" and self._tokens[-1:] == ["["]:
            self._next()
            order, of = self._until("]"), self._argument()
            return Formula(
                f"{_script('^', order.plain)}√{_bracketed(of.plain)}", rf"\sqrt[{order.latex}]{of.latex}"
            )
        if token in (*_SCRIPTS, r"\sqrt", *ACCENTS, *FONTS):
            argument = self._argument()
            return Formula(_applied(token, argument.plain), token + argument.latex)
        return None

    def _words(self, command: str) -> str:
        """Read the argument of a command that takes plain words."""
        words, opening = "", self._next_visible()
        while (token := self._next()) != "}" or opening != "{":
            if opening != "{" or token in ("", "{") or token.startswith("\\"):
                raise InputError(f"{command} takes plain words in braces. Put any command outside it.")
            words += token
        return words


def _symbol(token: str) -> Formula:
    """Return a token that takes no argument."""
    from matplotlib.mathtext import get_unicode_index

    if token in ("", "}"):
        raise InputError("has braces that do not pair up. Add the missing one.")
    if token in SYMBOLS:
        return Formula(chr(get_unicode_index(token)), token)
    if token in FUNCTIONS:
        return Formula(token.removeprefix("\\"), token)
    if token in FONT_SWITCHES:
        return Formula("", token)
    if not token.isascii():
        return Formula(token, rf"\textrm{{{for_latex(token)}}}")
    return Formula(SIGNS.get(token, token), token)


def _followed_by(latex: str, more: str) -> str:
    """Return two pieces of LaTeX joined, with a space where a letter would run into a command's name."""
    runs_on = re.search(r"\\[A-Za-z]+$", latex) and more[:1].isalpha()
    return f"{latex} {more}" if runs_on else latex + more


def _applied(command: str, argument: str) -> str:
    """Return the plain form of a script, a root, an accent or a font with its argument."""
    if command in _SCRIPTS:
        return _script(command, argument.strip())
    if command == r"\sqrt":
        return f"√{_bracketed(argument)}"
    return argument[:1] + ACCENTS.get(command, "") + argument[1:]


def _script(kind: str, text: str) -> str:
    """Return a subscript or a superscript in Unicode's small characters, or else after its _ or ^."""
    small = _SCRIPTS[kind]
    return "".join(small[sign] for sign in text) if set(text) <= small.keys() else kind + _bracketed(text)


def _bracketed(text: str) -> str:
    return text if len(text) == 1 or text.isalnum() else f"({text})"


# A label as a config gives it: text, or `{tex: …}` for mathematics.


class Tex(Spec):
    """Mathematics, without $ signs, as far as both matplotlib's mathtext and LaTeX know it."""

    tex: Text
    """The formula, in at most 300 characters."""

    @field_validator("tex")
    @classmethod
    def _can_be_set(cls, tex: str) -> str:
        formula(tex)
        return tex


def _no_list(value: Any) -> Any:
    if isinstance(value, list | tuple):
        raise ValueError("expected text or {tex: …}, got a list. Put it in quotes.")
    return value


LabelSpec = Annotated[
    Annotated[Text, Tag("<scalar>")] | Annotated[Tex, Tag("<mapping>")],
    Discriminator(form_of),
    BeforeValidator(_no_list),
]
