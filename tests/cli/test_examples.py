"""Every config and every example in the docs, at small R. `pytest -m examples` runs the slow ones."""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import pytest

import biasvar
from biasvar._cli import main
from biasvar._simulate.plan import CellPlan

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGE_NAMES = [page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/") for page in PAGES]
CONFIGS = sorted(path.stem for path in (ROOT / "configs").glob("*.yaml"))


@pytest.fixture
def small(tmp_path, monkeypatch):
    """An empty folder with the configs, where every cell stops early."""
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")

    def cap(replicates):
        monkeypatch.setattr(CellPlan, "cap", property(lambda cell: min(cell.settings.replicates, replicates)))

    return cap


def shell(line):
    assert main(shlex.split(line)[1:]) == 0, line


@pytest.mark.examples
@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_runs_and_reports(name, small):
    small(60)
    shell(f"biasvar init {name} -o x.yaml")
    shell(f"biasvar run x.yaml -j 1 --no-figures --allow-import {name}")
    shell("biasvar report results/x")  # which draws every figure that suits
    assert "<figure" in Path("results/x/report.html").read_text(encoding="utf-8")


@pytest.mark.examples
@pytest.mark.parametrize("page", PAGES, ids=PAGE_NAMES)
def test_a_pages_examples_run(page, small):
    small(2000)
    if page.parent.name == "examples":  # the gallery must work without a checkout
        shutil.rmtree("configs")
    names = {"__name__": "example"}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
        assert language in ("python", "sh", "yaml", "text")
        if language == "python":
            exec(code, names)
        elif language == "yaml" and "estimators:" in code:
            Path("block.yaml").write_text(code, encoding="utf-8")
            shell("biasvar run block.yaml --no-figures --overwrite --set replicates=50")
        for line in code.splitlines() if language == "sh" else ():
            shell(line)


@pytest.mark.parametrize("page", PAGES, ids=PAGE_NAMES)
def test_links_lead_somewhere(page):
    for inline, reference in re.findall(
        r"\]\((.+?)\)|^\[\w+\]: (.+)$", page.read_text(encoding="utf-8"), re.M
    ):
        path, _, anchor = (inline or reference).partition("#")
        target = page.parent / path if path else page
        assert target.is_file(), path  # the site cannot link to a folder
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_is_valid_and_has_a_title(name):
    assert biasvar.Experiment.from_file(ROOT / f"configs/{name}.yaml").to_dict()["title"]
