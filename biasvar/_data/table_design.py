"""The design that is read from a file or a DataFrame."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainSerializer, PlainValidator, WithJsonSchema

from biasvar._data.designs import Design
from biasvar._errors import InputError, SettingError
from biasvar._schema import Array, Text
from biasvar._tables import Frame, Options, Source, Table, as_source, cached_table, names_a_frame


def _source(value: Any) -> Source:
    """A path stays relative, for the study to resolve against its config's folder."""
    if names_a_frame(value):
        raise ValueError(
            f"{value} stands for a DataFrame, which a stored config does not hold. Give a file, or from Python "
            "the DataFrame itself."
        )
    try:
        return Path(value) if isinstance(value, str | Path) else as_source(value)
    except InputError as error:
        raise ValueError(str(error)) from None


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _no_row_number(value: Any) -> Any:
    """To pandas, `header=0` means the first row, and not false."""
    if type(value) is int:
        raise ValueError(f"is true or false, not {value}. Titles above a header are skipped anyway.")
    return value


_ITEM = {"type": ["string", "number", "boolean"]}
_Texts = Annotated[
    tuple[Text, ...],
    BeforeValidator(_as_list),
    WithJsonSchema({"anyOf": [_ITEM, {"type": "array", "items": _ITEM}]}),
]
_Source = Annotated[
    Source,
    PlainValidator(_source),
    PlainSerializer(str, when_used="json"),
    WithJsonSchema({"type": "string", "format": "path"}),
]


class TableDesign(Design):
    """The columns of a text file or a workbook. From Python, `path` may be a pandas DataFrame."""

    kind: Literal["table"]
    path: _Source
    response: Text | None = None
    columns: _Texts | None = None
    sheet: int | str | None = None
    missing: Literal["error", "drop"] = "error"
    decimal: Literal[".", ","] | None = None
    categories: Literal["code", "omit"] | None = None
    exclude: _Texts | None = None
    na_values: _Texts | None = None
    header: Annotated[bool, BeforeValidator(_no_row_number)] | None = None
    encoding: Text | None = None
    frees_intercept = True

    def seen_from(self, folder: Path) -> "TableDesign":
        """The same design, with a path that does not depend on the working directory."""
        if isinstance(self.path, Frame):
            return self
        return self.model_copy(update={"path": (folder / self.path.expanduser()).resolve()})

    def table(self) -> Table:
        options = {option.name: getattr(self, option.name) for option in fields(Options)}
        try:
            if isinstance(self.path, Path):
                self.path.stat()
            return cached_table(self.path, Options.of(**options))
        except OSError as error:
            problem = f"cannot read {self.path}: {error.strerror}. Paths are relative to the config file."
            raise SettingError("design.path", problem) from None
        except InputError as error:
            raise SettingError("design", str(error)) from None

    @property
    def shape(self) -> tuple[int, int]:
        n, dim = self.table().inputs.shape
        return n, dim

    def inputs(self, seed: int) -> Array:
        return self.table().inputs

    def names(self) -> tuple[str, ...]:
        return self.table().names

    def sources(self) -> dict[str, dict[str, Any]]:
        table = self.table()
        source = {
            "sha256": table.digest,
            "columns": table.names,
            "response": table.response_name,
            "left_out": table.left_out,
            "dropped_rows": table.dropped_rows,
            "missing": {gap.column: gap.missing for gap in table.gaps},
            "baselines": {coding.column: coding.baseline for coding in table.codings},
        }
        return {table.source: source}
