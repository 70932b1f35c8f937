"""Tables as GitHub-flavoured Markdown."""

import re

from biasvar._report.tables import Entry, Table

# Markup, HTML, maths, and what would be turned into a link or an emoji.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$#^{}@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def to_markdown(title: str, tables: list[Table]) -> str:
    return "\n\n".join([f"# {_escape(title)}", *map(_table, tables)]) + "\n"


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _entry(entry: Entry) -> str:
    return f"**{_escape(entry.text)}**" if entry.mark == "best" else _escape(entry.marked_text)


def _table(table: Table) -> str:
    grouped = any(row.heading for row in table.rows)
    lines = [
        ["Cell"] * grouped + [_escape(name) for name in table.header],
        ["---"] * (grouped + len(table.labels)) + ["---:"] * len(table.quantities),
    ]
    heading = ""
    for row in table.rows:
        first = "" if row.heading == heading else _escape(row.heading)
        lines.append([first] * grouped + [_entry(entry) for entry in row.entries])
        heading = row.heading
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"## {_escape(table.title)}\n\n{_escape(table.note)}\n\n{body}"
