"""What cannot be read safely gets a message with the place, the cause and the fix."""

import pytest

from biasvar._errors import InputError
from biasvar._tables import cells, read_table

BODY = "1.5,10,3\n2.5,30,1\n4,20,8\n7,50,2\n"
CLEAN = "a,b,y\n" + BODY
NAMED = "site,a,y\nk,1.5,3\nl,2.5,1\nm,4,8\nn,7,2\no,3,3\n"
Y = {"response": "y"}

REFUSALS = {
    "empty file": ("", {}, "is empty"),
    "header only": ("a,b,y\n", Y, "row 1: there are no rows of data"),
    "no header": (BODY, {}, "row 1: the numbers start here, with no header.*--no-header"),
    "a header after all": (CLEAN, {"header": False}, "row 1, column '1'.*remove `header: false`"),
    "long row, no header": (BODY + "1,2,3,4\n", {"header": False}, "row 5: .*4 cells, but most rows have 3"),
    "no numbers": ("Dear all,\nsee below.\n", {}, "has no numbers"),
    "not text": (b"%PDF-1.4\n\0\1\2" * 9, {}, "neither plain text nor a workbook"),
    "stray word": ("Title\n\n" + CLEAN.replace("30", "lost"), Y, "row 5, column 'b': 'lost' is not a number"),
    "stray word, dropping": (CLEAN.replace("30", "3O"), {"missing": "drop"}, "row 3, column 'b': '3O'"),
    "stray word in the first row": (CLEAN.replace("1.5", "ca. 2"), {}, "row 2, column 'a'"),
    "many censored values": ("a,y\n<1,1\n<1,2\n<1,3\n4,4\n5,5\n", Y, "row 2, column 'a'.*3 cells"),
    "row after a two-line cell": ('n,a\n"b\nc",1\nd,2\ne,x\nf,3\n', {}, "row 5, column 'a'"),
    "wrong encoding": (
        CLEAN.replace("a", "é").encode("cp1252"),
        {"encoding": "utf-8"},
        "not text in the encoding utf-8.*--encoding",
    ),
    "guessed encoding": (
        CLEAN.replace("y", "масса").encode("cp1251"),
        {"response": "масса"},
        "read as .*`encoding`.*no column 'масса'",
    ),
    "a footnote's number": (
        CLEAN.replace("30", "(1)"),
        Y,
        r"row 3, column 'b': '\(1\)' is not a number.*write -1",
    ),
    "a minus sign behind": (CLEAN.replace("30", "30-"), Y, "If it is negative, write -30"),
    "numbered columns": ("a,b,y\n(1),(2),(3)\n" + BODY, Y, "row 2.*not a number"),
    "infinity": (CLEAN.replace("30", "1e999"), Y, "'1e999' is not a number"),
    "power": (CLEAN.replace("30", "10²"), Y, "'10²' is not a number"),
    "missing": (CLEAN.replace("30", "NA"), Y, "row 3, column 'b'.*1 of 4.*`missing: drop`.*--missing drop"),
    "nothing left": ("a,y\n1,\n,2\n,3\n", {"missing": "drop"}, "no row is left.*'a' lacks 2"),
    "short row": (CLEAN.replace("30,", ""), {"columns": ["b"]}, "row 3: the row ends after 2 of the 3"),
    "a name with a space": ("mpg model year\n22.1 70\n29.7 71\n", {}, "row 1: the header has 3 names"),
    "long row": (CLEAN.replace("2.5", "2,5"), Y, "row 3: the row has 4 cells.*decimal commas"),
    "unquoted decimal commas": ("a,y\n1,5,3\n2,5,1\n3,5,8\n", Y, "row 2: the row has 3 cells"),
    "a name too few": ("Year,y\n1947,1.5,3\n1948,2.5,1\n", Y, "row 2: the row has 3 cells"),
    "short header, padded": ("a,y,\n1,1.5,3\n2,2.5,7\n", Y, "column 3 is full of numbers, but has no name"),
    "unclosed quote": (NAMED.replace("l,", '"l,'), Y, "row 3: a quotation mark"),
    "quotes that join rows": (NAMED.replace("l,", '"l,').replace("m,", '"m",'), Y, "row 3: a quotation"),
    "units": ("a,b,y\nkg,m,s\n" + BODY, Y, "row 2, column 'a': 'kg'.*units"),
    "dashes for units": ("a,b,y\n-,-,-\n" + BODY, Y, "row 2.*units"),
    "two headers": ("a,b,y\nkg,m,s\n" + BODY, {}, "row 2: this row and the one above"),
    "repeated header": (CLEAN + CLEAN, Y, "row 6.*second header"),
    "labelled totals": (NAMED + "Total:,18,\n", {"missing": "drop"}, "row 7: 'Total:' marks a row of totals"),
    "labelled means": (NAMED + "Mean,3.6,3.4\n", Y, "row 7: 'Mean' marks"),
    "totals in another language": (NAMED + "Razem,18,17\n", Y, "row 7: its numbers are the sums"),
    "unlabelled totals": (CLEAN + "15,110,14\n", Y, "row 6: its numbers are the sums"),
    "totals on top": ("a,b,y\n15,110,14\n" + BODY, Y, "row 2: its numbers are the sums"),
    "totals above means": (CLEAN + "15,110,14\n3.75,27.5,3.5\n", Y, "row 6: its numbers are the sums"),
    "1.234 among commas": ("a;y\n2,5;1\n1.234;2\n", Y, "row 3, column 'a': '1.234' is ambiguous.*--decimal"),
    "1.234 beside commas": ("a;y\n7;1,5\n1.234;2\n", Y, "row 3, column 'a': '1.234' is ambiguous"),
    "1.234 alone": ("a;y\n7;1\n1.234;2\n", Y, "1.234 if points mark decimals, and 1234 if commas"),
    "1.234 between tabs": ("a\ty\n7\t1\t\n1.234\t2\t\n", Y, "'1.234' is ambiguous"),
    "1,234 alone": ('a,y\n7,1\n"1,234",2\n', Y, "'1,234' is ambiguous"),
    "both marks": ("a;y\n2,5;1\n3,5;4\n1.5;2\n", Y, "row 4, column 'a': '1.5' has a decimal point"),
    "the wrong mark given": (CLEAN, {"decimal": ","}, "row 2, column 'a': '1.5' has a decimal point"),
    "mixed units": ("a,y\n5%,1\n7,2\n", Y, "row 3, column 'a': '7' is not in the same unit as '5%'"),
    "unknown name": (NAMED, {"response": "sight"}, "no column 'sight'. Did you mean 'site'"),
    "repeated name": ("a,a,y\n" + BODY, Y, "'a' names both column 1"),
    "name in two cases": ("Ab,AB,y\n" + BODY, {"response": "ab"}, "'ab' names both"),
    "text response": (NAMED, {"response": "site"}, "'site' cannot be used, as it holds text"),
    "response as input": (CLEAN, Y | {"columns": ["a", "Y"]}, "'y' is the response"),
    "response excluded": (CLEAN, Y | {"exclude": "y"}, "'y' is the response.*--exclude"),
    "unknown name excluded": (CLEAN, {"exclude": ["c"]}, "no column 'c'"),
    "labels as an input": (NAMED, {"columns": ["site"]}, "'site' cannot be used.*5 levels in 5 rows"),
    "level named as a column": ("g,g=b\na,1\nb,3\na,2\nb,7\n", {"categories": "code"}, "'g=b' names both"),
    "input twice": (CLEAN, {"columns": ["a", "A"]}, "'a' is listed twice"),
    "no input": ("id,y\n1,2\n2,5\n", Y, "no column of numbers.*'id' is left out"),
    "sheet of a text file": (CLEAN, {"sheet": 1}, "has no sheets"),
    "too wide": ("a," * 20_000 + "y\n" + "1," * 20_000 + "1\n", Y, "limit is 16,384 columns"),
    "too many cells": ("a," * 9_999 + "y\n" + "1,2\n" * 2_000, Y, "limit is 10,000,000 cells"),
}


@pytest.mark.parametrize(("content", "options", "message"), REFUSALS.values(), ids=REFUSALS)
def test_refusal(tmp_path, content, options, message):
    path = tmp_path / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=message) as refusal:
        read_table(path, **options)
    assert str(refusal.value).startswith(str(path))


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv cannot be read"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is not a file"):
        read_table(tmp_path)


def test_a_large_file_is_refused_by_its_size(tmp_path):
    path = tmp_path / "large.csv"
    with path.open("wb") as file:
        file.truncate(cells.MAX_FILE_BYTES + 1_000_000)
    with pytest.raises(InputError, match="is 251 MB, and the limit is 250 MB"):
        read_table(path)


@pytest.mark.parametrize(
    "options", [{"missing": "skip"}, {"decimal": ";"}, {"categories": "yes"}, {"header": 0}]
)
def test_an_unknown_option_value(tmp_path, options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}` is"):
        read_table(tmp_path / "data.csv", **options)
