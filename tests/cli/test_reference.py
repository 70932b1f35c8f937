"""The generated reference, and the descriptions from which it is made."""

import json
import runpy
from pathlib import Path

from biasvar._cli import main

ROOT = Path(__file__).parents[2]


def test_the_reference_is_up_to_date():
    pages = runpy.run_path(str(ROOT / "docs/make_reference.py"))["pages"]()
    assert set(pages) == set((ROOT / "docs/reference").iterdir())
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text, "Run: python docs/make_reference.py"


def test_the_schema_describes_every_section_and_key(capsys):
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    for name, section in {"the top level": schema, **schema["$defs"]}.items():
        assert section.get("description"), name
        for key, form in section["properties"].items():
            assert form.get("description") or "const" in form, f"{key} of {name}"
