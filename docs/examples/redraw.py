"""Draw the examples' pictures again, by running each page's own commands in an empty folder.

python docs/examples/redraw.py [PAGE.md ...]

The commands print their summaries, so that the numbers in the text can be checked against them.
"""

import contextlib
import re
import shlex
import sys
import tempfile
from pathlib import Path

from PIL import Image

from biasvar._cli import main

EXAMPLES = Path(__file__).resolve().parent
SCALE = 0.45  # from print at 300 dpi to a screen


def redraw(page: Path) -> None:
    """Run a page's commands, but for the plots that it does not show, and keep its pictures."""
    text = page.read_text(encoding="utf-8")
    pictures = re.findall(r"\]\(images/(.+?)\)", text)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for command in re.findall(r"^biasvar (.+)$", text, re.M):
            arguments = shlex.split(command)
            if arguments[0] == "plot" and arguments[-1] not in pictures:
                continue
            if main(arguments) != 0:
                sys.exit(f"{page.name}: `biasvar {command}` failed.")
        for name in pictures:
            save_small(Path(name), EXAMPLES / "images" / name)


def save_small(source: Path, target: Path) -> None:
    """Save a picture with fewer pixels and colours, since the repository keeps every version of it."""
    with Image.open(source) as image:
        size = round(image.width * SCALE), round(image.height * SCALE)
        small = image.convert("RGB").resize(size, Image.Resampling.LANCZOS)
    small.quantize(256).save(target, optimize=True)


if __name__ == "__main__":
    examples = sorted(page for page in EXAMPLES.glob("*.md") if page.name != "index.md")
    for page in [Path(name) for name in sys.argv[1:]] or examples:
        redraw(page)
