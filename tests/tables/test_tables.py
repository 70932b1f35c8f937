"""Text files as people save them give the numbers of a clean file."""

import hashlib
import tracemalloc
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from biasvar._tables import read_table

CLEAN = "dose,mass,y\n0.5,1200.25,3\n1.5,980,4.5\n-2,15000.5,2\n4,2100,-7.125\n3,12,1\n"
INPUTS = [[0.5, 1200.25], [1.5, 980], [-2, 15000.5], [4, 2100], [3, 12]]
RESPONSE = [3, 4.5, 2, -7.125, 1]
HEADER, *ROWS = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def labelled(header, labels):
    return "\n".join([header + HEADER, *(f"{label},{row}" for label, row in zip(labels, ROWS, strict=True))])


SAME_TABLE = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "a stray tab among spaces": CLEAN.replace(",", " ").replace("980 ", "980 \t "),
    "a row of spaces among tabs": CLEAN.replace("1.5,980,", "1.5 980 ").replace(",", "\t"),
    "a header of spaces over tabs": CLEAN.replace(",", "\t").replace("\t", " ", 2),
    "tabs between notes of three words": "Doses and masses\n"
    + CLEAN.replace(",", "\t")
    + "\nSource: WHO 2020\n",
    "negatives in brackets": CLEAN.replace("-2", "(2)").replace("-7.125", "(7.125)"),
    "aligned by tabs": CLEAN.replace(",980,", "\t980\t\t").replace(",", "\t"),
    "spaces, then a tab": "".join(
        line.replace(",", "  ", 1).replace(",", "\t") + "\n" for line in [HEADER, *ROWS]
    ),
    "spaces, then a tab and a name": "dose mass y\tcar\n"
    + "".join(f'{row.replace(",", "  ")}\t"car number 7"\n' for row in ROWS),
    "tabs, and labels with spaces": labelled("car name,", [f"Fiat {n}" for n in range(5)]).replace(",", "\t"),
    "tabs, and dates with spaces": labelled("when,", [f"1{n} Jan 2020" for n in range(5)]).replace(",", "\t"),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "savetxt with commas": "# " + CLEAN,
    "padded": CLEAN.replace(",", " ,\u00a0 "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": '"' + GERMAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "thousands points": GERMAN.replace("1200", "1.200").replace("15000", "15.000").replace("2100", "2.100"),
    "thousands spaces": GERMAN.replace("1200", "1\u00a0200").replace("2100", "2\u202f100"),
    "thousands spaces in cp1252": GERMAN.replace("1200", "1\u00a0200").encode("cp1252"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"').replace("2100", '"2,100"'),
    "thousands apostrophes": CLEAN.replace("15000", "15'000"),
    "currency": CLEAN.replace("1200.25", '"$1,200.25"').replace("980", "$980"),
    "euros in cp1252": GERMAN.replace("980", "980 €").encode("cp1252"),
    "exponents": CLEAN.replace("980", "9.8E+02"),
    "typeset minus": CLEAN.replace("-", "−"),
    "full-width digits": CLEAN.replace("1.5", "１．５"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after data only": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "separator hint": "sep=;\n" + GERMAN,
    "title": "Trial 7\n" + CLEAN,
    "padded title": "Trial 7;;\n;;\n" + GERMAN,
    "title with commas": "Doses, masses, and more\n\n" + GERMAN,
    "export details": "Exported,2024-03-01\nRows,5\n\n" + CLEAN,
    "group names": "Inputs,,Outcome\n" + CLEAN,
    "footnote": CLEAN + "\nSource: the lab,,\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "unnamed row numbers": labelled('"",', range(1, 6)),
    "unnamed row labels": labelled(",", [3, 9, 4, 20, 11]),
    "short header": labelled("", range(1, 6)),
    "short header over a subset": labelled("", ['"2"', '"9"', '"4"', '"20"', '"11"']),
    "short header over names": labelled("", "abcde"),
    "write.table": labelled("", [f'"{row}"' for row in range(1, 6)]).replace(",", " "),
    "pandas index": labelled("Unnamed: 0,", [7, 2, 5, 1, 30]),
    "R's X": labelled("X,", range(1, 6)),
    "counter": labelled("plot,", [2, 1, 3, 5, 4]),
    "identifiers": labelled("PatientID,", [1004, 1004, 2210, 17, 95]),
    "labels with digits": labelled("car,", ["Fiat", "626", "Audi", "1_2", "Saab"]),
    "a label on two lines": labelled("note,", ['"a, b\nc"', "d", "e", "f", "g"]),
    "a category called total": labelled("kind,", ["total", "part", "total", "part", "average"]),
    "dates": labelled("when,", [f"0{day}.03.2024" for day in range(1, 6)]),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_same_numbers_as_a_clean_file(read, content):
    table = read(content, response="y")
    assert table.names == ("dose", "mass")
    assert table.inputs.tolist() == INPUTS
    assert table.response.tolist() == RESPONSE
    assert table.dropped_rows == 0
    assert read(content).names == ("dose", "mass", "y")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "mac-roman"])
@pytest.mark.parametrize("names", [("température", "durée"), ("Größe", "Länge")])
def test_accents_in_a_short_file(read, encoding, names):
    table = read(GERMAN.replace("dose;mass", ";".join(names)).encode(encoding), response="y")
    assert table.names == names
    assert table.inputs.tolist() == INPUTS


def test_the_record_of_the_file(read):
    content = labelled("id,site,Year,one,", [f"{n},s{n},{1946 + n},1" for n in range(1, 6)])
    table = read(content, response="Y")
    assert table.names == ("Year", "one", "dose", "mass")
    assert table.response_name == "y"
    assert table.left_out == {
        "id": "identifiers; list it in `columns` to use it",
        "site": "text, such as 's1' in row 2, with too many levels to code: 5 levels in 5 rows",
    }
    assert table.digest == hashlib.sha256(content.encode()).hexdigest()
    assert table.inputs.dtype == np.float64 and table.inputs.flags.c_contiguous


def test_columns_sets_the_order_and_steers_round_faults(read):
    content = labelled("id,", range(1, 6)).replace("980", "lost")
    table = read(content, response="y", columns=["DOSE", "id"])
    assert table.names == ("dose", "id")
    assert table.inputs[1].tolist() == [1.5, 2]
    assert table.left_out == {"mass": "not in `columns`"}


@pytest.mark.parametrize("name", ["x", "x1", "t", "Day"])
def test_a_quantity_that_counts_the_rows_is_an_input(read, name):
    assert read(labelled(name + ",", range(1, 6)), response="y").names == (name, "dose", "mass")


def test_a_counter_that_is_the_only_input_is_used(read):
    assert read("layers,y\n1,3\n2,5\n3,4\n4,9\n5,8\n", response="y").names == ("layers",)


@pytest.mark.parametrize(
    "asked", ["durée totale", "DUREE_TOTALE", unicodedata.normalize("NFD", "Durée totale")]
)
def test_a_name_as_it_is_typed(read, asked):
    assert read('x,"Durée\ntotale "\n1,2\n3,4\n', response=asked).response_name == "Durée totale"


def test_an_exact_name_wins(read):
    assert read("x,X\n1,2\n3,4\n", response="X").response.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("content", "response", "names"),
    [
        ("y,400,410,420\n1,2,3,4\n5,6,7,9\n", "y", ("400", "410", "420")),
        ("Output\n\nland,2019,2020\na,2,3\nb,5,7\n", "2020", ("land=b", "2019")),
        ("Rate,100\nGain,2\nload,y\n1.5,2\n2.5,7\n", "y", ("load",)),
        ("5,100\n7,2\n\nload,y\n1.5,2\n2.5,7\n", "y", ("load",)),
        ("inputs,outputs\nload,y\n1.5,2\n2.5,7\n", "y", ("load",)),
    ],
)
def test_the_name_asked_for_finds_the_header(read, content, response, names):
    table = read(content, response=response)
    assert table.names == names
    assert len(table.inputs) == 2


@pytest.mark.parametrize("content", ["dose\n1.5\n2.25\n3\n", "dose\n1,5\n2,25\n3\n", "dose 1\n1.5\n2.25\n3"])
def test_one_column(read, content):
    assert read(content).inputs.tolist() == [[1.5], [2.25], [3]]


def test_whole_numbers_are_not_decimal_commas(read):
    assert read("x,y\n1,5\n2,25\n").inputs.tolist() == [[1, 5], [2, 25]]


@pytest.mark.parametrize(("row", "last"), [("5 6 7", 5), ("5\t\t6\t7", 5), ("5\t6\t7\t\n8\t\t9", 8)])
def test_the_only_uneven_row_may_come_late(read, row, last):
    table = read("a\tb\ty\n" + "1\t2\t4\n" * 300 + row, response="y", columns=["a"])
    assert table.inputs[-1, 0] == last


def test_an_empty_cell_between_tabs_moves_no_value(read):
    table = read(
        "city\ta\ty\nNew York\t\t3\nOhio\t2\t5\nSan Jose\t4\t\nUtah\t7\t1\n", response="y", missing="drop"
    )
    assert (table.inputs.tolist(), table.response.tolist()) == ([[2], [7]], [5, 1])


@pytest.mark.parametrize(
    "cells",
    [
        [" $1,311.50 ", " $(2,074.00)", " $-   ", " $(854.00)"],
        ["$    1,311.50", "$   (2,074.00)", "$        -", "$      (854)"],
        ["$1,311.50", "($2,074.00)", "$0.00", "($854.00)"],
        ["1,311.50", "(2,074.00)", "0", "(854)"],
        ["1.311,50 €", "(2.074,00 €)", "-   €", "(854,00) €"],
    ],
)
def test_accounting_format(read, cells):
    content = "x,y\n" + "".join(f'{row},"{cell}"\n' for row, cell in enumerate(cells))
    assert read(content, response="y").response.tolist() == [1311.5, -2074, 0, -854]


def test_a_column_that_is_all_in_brackets_is_not_negative(read):
    assert read("x,se,y\n1,(0.2),3\n2,(0.4),5\n4,(0.3),4\n", response="y").names == ("x",)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_sign_of_the_encoding_may_come_late(read, encoding):
    table = read(("x;y\n" + "1,5;2000000,25\n2;3\n" * 12_000 + "7;980 €\n").encode(encoding), response="y")
    assert table.response[-1] == 980


@pytest.mark.parametrize(
    ("name", "encoding"), [("温度", "shift-jis"), ("масса", "cp1251"), ("é", "utf-16-le"), ("é", "utf-8")]
)
def test_a_named_encoding(read, name, encoding):
    mark = "\ufeff" if encoding == "utf-8" else ""
    content = (mark + CLEAN.replace("dose", f'"{name}"')).encode(encoding)
    assert read(content, encoding=encoding).names == (name, "mass", "y")


@pytest.mark.parametrize("above", ["", "Trial\n\n", "# dose, mass and y\n"])
@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_without_a_header_the_columns_are_numbered(read, above, separator):
    table = read(above + "\n".join(ROWS).replace(",", separator), header=False, response=3)
    assert (table.names, table.inputs.tolist(), table.response.tolist()) == (("1", "2"), INPUTS, RESPONSE)


def test_without_a_header_an_incomplete_first_row_is_counted(read):
    table = read("?,?,2\n" + "\n".join(ROWS), header=False, missing="drop")
    assert (table.rows_read, table.rows_kept) == (6, 5)


def test_percentages_are_fractions_as_in_a_workbook(read):
    assert read("x,y\n1.1%,1\n-50 %,2\n0,4\n", response="y").inputs.ravel().tolist() == [0.011, -0.5, 0]


@pytest.mark.parametrize(
    ("content", "decimal", "first"),
    [
        ("x;y\n1.234;2\n5;3\n", ".", 1.234),
        ("x;y\n1.234;2\n5;3\n", ",", 1234),
        ("x;y\n1,234;2\n5;3\n", ".", 1234),
        ("x;y\n1,234;2\n5;3\n", ",", 1.234),
        ("x;y\n1,234;2,5\n5;3\n", None, 1.234),
        ("x;y\n1.234;0.125\n5;3\n", None, 1.234),
        ("x,y\n1.234,2\n5,3\n", None, 1.234),
        ('x,y\n"1,234",2.5\n5,3\n', None, 1234),
    ],
)
def test_the_file_or_the_option_settles_the_decimal_mark(read, content, decimal, first):
    assert read(content, decimal=decimal).inputs[0, 0] == first


def test_dropped_rows_are_counted_in_used_columns_only(read):
    content = "x,z,y\nNA,1,1\n2,,2\n3,3,#N/A\n4,4\n5,5,6\n"
    table = read(content, response="y", columns=["x"], missing="drop")
    assert (table.inputs.tolist(), table.response.tolist(), table.dropped_rows) == ([[2], [5]], [2, 6], 3)


def test_a_balanced_design_has_no_totals_row(read):
    assert len(read("a,b\n-1,-1\n1,-1\n-1,1\n1,1\n1,1\n1,1\n").inputs) == 6


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(1, 12), st.integers(1, 4)),
    exponent=st.integers(-300, 300),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
    index=st.booleans(),
)
def test_what_pandas_writes_comes_back_bit_for_bit(tmp_path_factory, seed, shape, exponent, dialect, index):
    values = np.random.default_rng(seed).normal(size=shape) * 10.0**exponent
    path = tmp_path_factory.mktemp("pandas") / "frame.csv"
    pd.DataFrame(values).add_prefix("v").to_csv(path, sep=dialect[0], decimal=dialect[1], index=index)
    assert np.array_equal(read_table(path).inputs, values)


def test_memory_is_proportional_to_the_table(read):
    values = np.random.default_rng(0).integers(1000, size=(20_000, 10))
    content = pd.DataFrame(values).add_prefix("v").to_csv(index=False)
    read(CLEAN)  # the libraries load once
    tracemalloc.start()
    table = read(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(table.inputs, values)
    assert peak < 15 * table.inputs.nbytes
