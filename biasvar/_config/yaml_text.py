"""Reading YAML as plain data, within limits on its size.

A file is first composed into a tree of nodes, which is checked and gives the line of every key. Only then are values
made from it, so no tag can build an object and no alias can blow up.
"""

import re
import reprlib
import warnings
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from biasvar._errors import InputError, warning_settings_kept

MAX_BYTES = 1_000_000
MAX_DEPTH = 30
MAX_VALUES = 300_000  # with every alias expanded

Lines = dict[str, int]  # by dotted key
_PLAIN_TAGS = {"str", "int", "float", "bool", "null", "merge", "map", "seq"}
_CONVERTED = {"int": "a whole number", "float": "a number", "bool": "true or false"}
_TEXT = "tag:yaml.org,2002:str"
_FREE_TEXT = {"title", "label", "tex", "response"}
_CONTROL = re.compile(r"[\x00-\x1f\x85\u2028\u2029]")


def parse(data: bytes, source: str) -> tuple[Any, Lines]:
    """Return a file's content, and the line of each dotted key. `source` names the file in errors."""
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{source}: is over {MAX_BYTES:,} bytes. Put large data in a file, as design: {{kind: table}}."
        )
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        with warning_settings_kept(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            node = yaml.compose(data)
            if node is None:
                return None, {}
            walk = _Walk(source, yaml)
            walk.visit(node, (), 1)
            return yaml.constructor.construct_document(node), walk.lines
    except MaxDepthExceededError:
        raise InputError(f"{source}: is nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    except ReaderError as error:
        line = data[: error.position].count(b"\n") + 1
        raise InputError(f"{source}, line {line}: is not plain UTF-8 text. Save the file as UTF-8.") from None
    except MarkedYAMLError as error:
        raise InputError(_syntax_message(error, source, data)) from None
    except (YAMLError, ValueError, OverflowError) as error:
        raise (
            error if isinstance(error, InputError) else InputError(f"{source}: is not valid YAML: {error}")
        ) from None


def _syntax_message(error: MarkedYAMLError, source: str, data: bytes) -> str:
    """Return the parser's error with its line, and with the fix for the likeliest cause."""
    problem, start = error.problem or "", error.context_mark
    fix = "Check the indentation and the brackets, and quote text that has a colon."
    if "\\t" in problem:
        fix = "Indent with spaces, not tabs."
    elif "'`'" in problem:
        fix = "Remove the ``` lines that were copied with it."
    elif re.search(rb"(:|^ *)\xc2\xa0", data, re.MULTILINE):
        fix = "The file has no-break spaces, as text from a web page may. Replace them with plain ones."
    elif "escape" in problem + (error.context or "") or "hexdecimal" in problem:
        fix = "Put text with backslashes in single quotes."
    begun = f" ({error.context}, from line {start.line + 1})" if start else ""
    return f"{source}, line {error.problem_mark.line + 1}: is not valid YAML: {problem}{begun}. {fix}"


class _Walk:
    """A pass over the nodes of a file, which records their lines and refuses all but plain data."""

    def __init__(self, source: str, yaml: YAML) -> None:
        self.source, self.yaml, self.values = source, yaml, 0
        self.lines: Lines = {}

    def refuse(self, path: tuple[str, ...], line: int, problem: str) -> InputError:
        return InputError(f"{self.source}, line {line}: {'.'.join(path[:6]) + ': ' if path else ''}{problem}")

    def visit(self, node: Node, path: tuple[str, ...], line: int) -> None:
        """Check a node and all below it. `path` has the keys that lead to it."""
        self.values += 1
        if self.values > MAX_VALUES or len(path) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise self.refuse(
                path, line, f"with its aliases, the file grows past {limits}. Use fewer aliases."
            )
        self.lines[".".join(path)] = line
        tag = str(node.tag).rpartition(":")[2]
        if tag in ("timestamp", "value"):  # a date in a title stays text
            node.tag = _TEXT
        elif tag not in _PLAIN_TAGS:
            raise self.refuse(
                path, line, f"has the tag {node.tag}, but a config is plain data. Remove the tag."
            )
        if isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                self.visit(item, (*path, str(index)), item.start_mark.line + 1)
        elif isinstance(node, MappingNode):
            self._visit_mapping(node, path)
        elif tag in _CONVERTED:
            self._visit_converted(node, path, line, _CONVERTED[tag])
        elif isinstance(node, ScalarNode) and node.style == '"':
            if _CONTROL.search(node.value):
                problem = "a backslash inside double quotes became a control character. Use single quotes."
                raise self.refuse(path, line, problem)
            self._join_surrogates(node, path, line)

    def _visit_converted(self, node: Node, path: tuple[str, ...], line: int, expected: str) -> None:
        """Convert the value now, while its key and line are known. The constructor keeps what it has made."""
        try:
            self.yaml.constructor.construct_object(node)
        except (ValueError, LookupError):
            problem = (
                f"{reprlib.repr(node.value)} cannot be read as {expected}. Correct it, or remove its tag."
            )
            raise self.refuse(path, line, problem) from None

    def _join_surrogates(self, node: Node, path: tuple[str, ...], line: int) -> None:
        """Join the two escapes that JSON writes an emoji as, and refuse one that stands alone."""
        try:
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            problem = (
                "has an escape that is not valid Unicode. Type the character itself, or use single quotes."
            )
            raise self.refuse(path, line, problem) from None

    def _visit_mapping(self, node: MappingNode, path: tuple[str, ...]) -> None:
        """Check a mapping's keys, which are always text and never repeated, and then its values."""
        seen: Lines = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                raise self.refuse(path, line, "a key must be a plain word. Check the brackets.")
            self._join_surrogates(key, path, line)
            if key.value in seen:
                problem = f"is repeated from line {seen[key.value]}. Keep one of them."
                raise self.refuse((*path, key.value), line, problem)
            seen[key.value] = line
            if key.value != "<<":
                key.tag = _TEXT
            is_text = key.value in _FREE_TEXT or path == ("labels",)
            if is_text and str(value.tag).endswith(("int", "float", "bool")):
                value.tag = _TEXT  # or a title of 1.10 would become 1.1
            self.visit(value, (*path, key.value), line)
