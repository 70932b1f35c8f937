"""The tutorial and the progress bar, in a real kernel."""

import json
import os
from pathlib import Path

import pytest

import biasvar

TUTORIAL = Path(__file__).parents[2] / "notebooks" / "tutorial.ipynb"


def executed(notebook, folder):
    """The outputs of each code cell, and every form in which a display was shown or redrawn."""
    from nbclient import NotebookClient

    drawings = []

    class Watching(NotebookClient):
        def process_message(self, message, *arguments):
            if message["msg_type"] in ("display_data", "update_display_data"):
                drawings.append(message["content"]["data"])
            return super().process_message(message, *arguments)

    # The kernel must find this copy of biasvar, and choose its own backend for figures.
    variables = os.environ | {"PYTHONPATH": str(Path(biasvar.__file__).parents[2])}
    variables.pop("MPLBACKEND", None)
    Watching(notebook, resources={"metadata": {"path": str(folder)}}).execute(env=variables)
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"], drawings


def test_the_tutorial_is_stored_without_outputs():
    cells = [cell for cell in json.loads(TUTORIAL.read_bytes())["cells"] if cell["cell_type"] == "code"]
    assert cells and all((cell["outputs"], cell["execution_count"]) == ([], None) for cell in cells)


@pytest.mark.examples
def test_the_tutorial_runs_and_shows_what_its_text_says(tmp_path):
    import nbformat

    outputs, _ = executed(nbformat.read(TUTORIAL, as_version=4), tmp_path)
    first, figure, swept, frame, latex, _ = (cell[-1] for cell in outputs)
    for form in ("text/plain", "text/html"):
        assert "PASS" in first.data[form] and "In prediction error, ridge (λ = " in first.data[form]
    assert "image/png" in figure.data
    assert "Ridge by GCV" in swept.data["text/html"]
    assert "<table" in frame.data["text/html"]
    assert r"\toprule" in latex.text
    assert (tmp_path / "results" / "tutorial" / "report.html").exists()


@pytest.mark.examples
def test_a_long_run_shows_a_bar_that_goes_when_it_ends(tmp_path):
    from nbformat.v4 import new_code_cell, new_notebook

    code = """
import time, biasvar

def slow(X, y):
    time.sleep(0.01)
    return [0.0]

study = {"design": {"kind": "gaussian", "n": 5, "dim": 1}, "truth": {"theta": [1]}, "noise": {"sigma": 1}}
result = biasvar.run(study | {"replicates": 400, "estimators": {"slow": slow}}, jobs=1)
"""
    _, drawings = executed(new_notebook(cells=[new_code_cell(code)]), tmp_path)
    assert "<progress" in drawings[0]["text/html"]
    assert drawings[-1]["text/html"] == ""
