"""CSV files keep every digit, and users' text stays text."""

import csv
import io

import numpy as np
import pandas as pd

from biasvar._results.frames import to_csv


def read_back(frame):
    return list(csv.reader(io.StringIO(to_csv(frame).decode(), newline="")))


def test_numbers_of_every_size_are_read_back_exactly():
    numbers = [np.inf, 5e-324, *np.random.default_rng(0).normal(size=45) * 10.0 ** np.arange(-20, 25)]
    assert [float(text) for (text,) in read_back(pd.DataFrame({"number": numbers}))[1:]] == numbers


def test_text_stays_in_its_cell_and_is_never_a_formula():
    plain, formulas = ["", " θ ", "a,b", 'a "b"', "a\nb", "a\r=1"], ["=1", "+1", "-1", "@a", "\t=1", "\r=1"]
    rows = read_back(pd.DataFrame({"=a": plain + formulas, "b": -1}))
    assert rows == [
        ["'=a", "b"],
        *([text, "-1"] for text in plain),
        *([f"'{text}", "-1"] for text in formulas),
    ]
