"""Functions of the inputs, written as arithmetic, such as `truth.function` and `noise.scale`.

The text is parsed and interpreted, and never executed, so a config from a stranger runs no code.
"""

import ast
import re
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from biasvar._errors import SettingError
from biasvar._schema import MAX_MAGNITUDE, Array, suggestion

MAX_LENGTH = 1000

_CONSTANTS = {"pi": np.pi, "e": np.e}
_UNARY = (
    "abs arccos arcsin arctan ceil cos cosh exp floor log log10 log1p log2 sign sin sinc sinh sqrt tan tanh"
)
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _UNARY.split()},
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "where": (np.where, 3),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def _interpret(node: ast.expr, variable: Callable[[str], Array]) -> Array:
    """Return the value of a syntax tree, in which `variable` gives each input. Refuse all but arithmetic."""

    def apply(function: Callable[..., Any], *arguments: ast.expr) -> Array:
        return np.asarray(function(*[_interpret(argument, variable) for argument in arguments]), dtype=float)

    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return np.asarray(float(value))
        case ast.Name(id=name) if name in _CONSTANTS:
            return np.asarray(_CONSTANTS[name])
        case ast.Name(id=name) if re.fullmatch(r"x([1-9]\d*)?", name):
            return variable(name)
        case ast.Name(id=name):
            raise ValueError(
                f"uses the unknown name '{name}'. The inputs are x, or x1, x2, …; also pi and e."
            )
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], left, right)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], operand)
        case ast.Call(ast.Name(id=name), arguments, []):
            if name not in _FUNCTIONS:
                raise ValueError(f"uses the unknown function '{name}'. {suggestion(name, _FUNCTIONS)}")
            function, arity = _FUNCTIONS[name]
            if len(arguments) != arity:
                raise ValueError(f"gives {name} {len(arguments)} arguments. Give it {arity}.")
            return apply(function, *arguments)
    raise ValueError(
        f"contains '{ast.unparse(node)}', which is not arithmetic. "
        "Use numbers, the inputs, + - * / ** and plain function names, as in sin(2*pi*x)."
    )


def _parse(text: str) -> ast.expr:
    """Return the syntax tree of an expression, which may use ^ for powers and a typeset minus sign."""
    return ast.parse(" ".join(text.split()).replace("^", "**").replace("−", "-"), mode="eval").body


def _validate(value: Any) -> Any:
    """Return a Python function as it is, and anything else as the text of a valid expression."""
    if callable(value):
        return value
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError('expected an expression. Write it in quotes, as in "sin(2*pi*x)".')
    text = str(value)
    if len(text) > MAX_LENGTH:
        raise ValueError(f"has {len(text):,} characters. Shorten it to {MAX_LENGTH:,}.")
    try:
        with np.errstate(all="ignore"):
            _interpret(_parse(text), lambda name: np.ones(1))
    except SyntaxError as error:
        raise ValueError(f"is not an expression ({error.msg}). Write products with *, as in 2*x.") from None
    except (RecursionError, MemoryError, OverflowError):
        raise ValueError("is nested too deeply or has too large a number. Simplify it.") from None
    return text


def _describe(value: Any) -> str:
    """Return how a stored config shows the expression."""
    return (
        value if isinstance(value, str) else f"<Python function {getattr(value, '__qualname__', 'object')}>"
    )


Expression = Annotated[
    Any, PlainValidator(_validate), PlainSerializer(_describe), WithJsonSchema({"type": ["string", "number"]})
]


def evaluate(expression: Any, inputs: Array, key: str) -> Array:
    """Return the expression's values at inputs of shape (…, dim). Errors name the config's `key`.

    A Python function is called with an array of shape (points, dim).
    """
    dim = inputs.shape[-1]

    def variable(name: str) -> Array:
        if (name == "x" and dim > 1) or int(name[1:] or 1) > dim:
            valid = "x" if dim == 1 else f"x1 to x{dim}"
            raise SettingError(key, f"uses {name}, but the design has {dim} input(s). Use {valid}.")
        return inputs[..., int(name[1:] or 1) - 1]

    if callable(expression):
        values = np.asarray(expression(inputs.reshape(-1, dim).copy()), dtype=float)
        if values.size * dim != inputs.size:
            raise SettingError(key, f"returned shape {values.shape}. Return one number for each row of x.")
        values = values.reshape(inputs.shape[:-1])
    else:
        with np.errstate(all="ignore"):
            values = np.broadcast_to(_interpret(_parse(expression), variable), inputs.shape[:-1])
    bad = ~(np.abs(values) <= MAX_MAGNITUDE)
    if bad.any():
        where = ", ".join(f"{value:.4g}" for value in inputs[bad][0][:5])
        raise SettingError(key, f"is {values[bad][0]:g} at x = {where}. Change it, or the inputs' range.")
    return values
