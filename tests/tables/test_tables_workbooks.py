"""Workbooks: the choice of a sheet, typed cells, and small files that ask for much memory."""

import datetime
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlwt

import biasvar
from biasvar._errors import InputError
from biasvar._tables import Options, read_table, without_constants

DATA = [["x", "y"], [1.234, 3], [2, 5.5], [7, 1]]
OTHER = [["u", "v"], [1, 2], [3, 5]]
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def save(tmp_path):
    def save(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (parts | change(parts)).items():
            archive.writestr(name, content)
    return path


def test_the_only_sheet_with_the_table_is_found(save):
    def hide(book):
        book["Old"].sheet_state = "hidden"

    path = save(hide, Empty=[], Notes=[["Read me"], ["y", "the yield"]], Other=OTHER, Old=DATA, Data=DATA)
    table = read_table(path, response="y")
    assert (table.inputs.tolist(), table.response.tolist()) == ([[1.234], [2], [7]], [3, 5.5, 1])


@pytest.mark.parametrize(("sheet", "names"), [("data", "xy"), (1, "xy"), ("2", "uv"), (2024, "uv")])
def test_a_sheet_by_name_or_position(save, sheet, names):
    assert read_table(save(**{"Data": DATA, "2024": OTHER}), sheet=sheet).names == tuple(names)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [(None, "several sheets.*'A', 'B'.*--sheet"), (0, "no sheet 0.*from 1"), ("C", "sheet 'C' is empty")],
)
def test_a_sheet_that_cannot_be_chosen(save, sheet, message):
    with pytest.raises(InputError, match=message):
        read_table(save(A=DATA, B=DATA, C=[]), response="y", sheet=sheet)


def test_rows_are_numbered_as_in_the_spreadsheet(save):
    rows = [[], [], [None, "Trial"], [], *([None, *row] for row in [*DATA, [4, "lost"]])]
    with pytest.raises(InputError, match="sheet 'Data', row 9, column 'y': 'lost'"):
        read_table(save(Data=rows), response="y")


def test_typed_cells(save):
    day = datetime.date(2024, 3, 1)
    rows = [["day", "ok", 2020, "x", "y"], [day, True, 5, "1,5", 1.234], [day, False, 6, 2.125, " 3 "]]
    table = read_table(save(Data=rows), response="y", decimal=",")
    assert table.names == ("ok=TRUE", "2020", "x")
    assert (table.inputs.tolist(), table.response.tolist()) == ([[1, 5, 1.5], [0, 6, 2.125]], [1.234, 3])
    assert list(table.left_out) == ["day"]


def test_an_error_cell_is_a_missing_value(save):
    assert read_table(save(Data=[*DATA, [4, "#DIV/0!"]]), missing="drop").dropped_rows == 1


@pytest.mark.filterwarnings("error")
def test_a_merged_range_has_its_value_in_the_first_cell_only(save):
    def merge(book):
        book["Data"].merge_cells("A1:B1")
        book["Data"].merge_cells("A5:A6")

    path = save(merge, Data=[["Trial"], *DATA, [None, 4]])
    assert read_table(path, response="y", missing="drop").inputs.tolist() == [[1.234], [2], [7]]
    with pytest.raises(InputError, match="row 6, column 'x': the value is missing"):
        read_table(path, response="y")


def save_as(path, rows):
    if path.suffix == ".ods":
        pd.DataFrame(rows).to_excel(path, header=False, index=False, engine="odf")
        return path
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)
    return path


@pytest.mark.parametrize("name", ["book.xls", "book.ods"])
def test_other_kinds_of_workbook(tmp_path, name):
    rows = [["Trial", "", ""], ["x", "ok", "y"], [1.234, True, 3], [2, False, 5.5], [7, True, 1]]
    table = read_table(save_as(tmp_path / name, rows), response="y", categories="code")
    assert table.names == ("x", "ok=TRUE")
    assert (table.inputs.tolist(), table.response.tolist()) == ([[1.234, 1], [2, 0], [7, 1]], [3, 5.5, 1])


def with_repeated_row(path, cell):
    row = (
        f'<table:table-row table:number-rows-repeated="1000000"><table:table-cell {cell} '
        'table:number-columns-repeated="1000"/></table:table-row></table:table>'
    )
    return rewrite(
        path, lambda parts: {"content.xml": parts["content.xml"].replace(b"</table:table>", row.encode())}
    )


def test_repeated_cells_of_an_ods_file_count_only_if_they_have_a_value(tmp_path):
    assert read_table(with_repeated_row(save_as(tmp_path / "a.ods", DATA), "")).inputs.shape == (3, 2)
    filled = with_repeated_row(
        save_as(tmp_path / "b.ods", DATA), 'office:value-type="float" office:value="1"'
    )
    with pytest.raises(InputError, match=r"1,000,004 × 1,000 cells.*10,000,000 cells"):
        read_table(filled)


def test_formulas_that_were_saved_as_zero_are_pointed_out(save):
    path = save(
        Data=[
            ["x", "twice", "flat", "y"],
            *([x, f"=2*A{row}", 1, y] for row, (x, y) in enumerate(DATA[1:], 2)),
        ]
    )
    rewrite(path, lambda parts: {SHEET: re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", parts[SHEET])})
    table, _ = without_constants(path, Options(response="y"))
    assert table.names == ("x",) and table.left_out["flat"] == "constant"
    assert "formulas" in table.left_out["twice"]
    with pytest.raises(InputError, match=r"'twice' is 0 in every row.*formulas"):
        biasvar.assess(path, response="twice")


def test_formatting_at_the_edge_of_a_sheet_takes_no_room(save):
    def format_corner(book):
        book["Data"]["XFD1048576"].number_format = "0.0"

    assert read_table(save(format_corner, Data=DATA)).inputs.shape == (3, 2)


@pytest.mark.parametrize("block", [7, 1 << 22])
def test_a_far_cell_is_refused_before_loading(save, monkeypatch, block):
    monkeypatch.setattr("biasvar._tables.workbook._BLOCK_BYTES", block)
    path = save(lambda book: book["Data"].cell(20_000, 1_000, 1), Data=DATA)
    with pytest.raises(InputError, match=r"20,000 × 1,000 cells.*10,000,000 cells"):
        read_table(path)


def test_cells_without_addresses_are_measured_too(save):
    path = save(lambda book: book["Data"].cell(1_000_000, 1, 1), Data=[list(range(20))])
    rewrite(path, lambda parts: {SHEET: re.sub(rb' r="[A-Z]+\d+"', b"", parts[SHEET])})
    with pytest.raises(InputError, match="1,000,000 × 20 cells"):
        read_table(path)


def test_a_workbook_that_unpacks_too_far(save, monkeypatch):
    monkeypatch.setattr("biasvar._tables.cells.MAX_UNPACKED_BYTES", 2_000_000)
    path = rewrite(save(Data=DATA), lambda parts: {SHEET: parts[SHEET] + b" " * 3_000_000})
    with pytest.raises(InputError, match="unpacks to 3 MB, and the limit is 2 MB"):
        read_table(path)


def test_a_shared_text_counts_each_time_it_is_used(save, monkeypatch):
    monkeypatch.setattr("biasvar._tables.cells.MAX_UNPACKED_BYTES", 2_000_000)
    rows = b'<row><c t="s"><v>0</v></c></row>' * 100 + b"</sheetData>"
    texts = b"<sst><si><t>" + b"a" * 30_000 + b"</t></si></sst>"
    path = rewrite(
        save(Data=DATA),
        lambda parts: {SHEET: parts[SHEET].replace(b"</sheetData>", rows), "xl/sharedStrings.xml": texts},
    )
    with pytest.raises(InputError, match="unpacks to"):
        read_table(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "damaged workbook"),
        (lambda path: rewrite(path, lambda parts: {SHEET: parts[SHEET][:-200]}), "damaged workbook"),
        (
            lambda path: path.write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600)),
            "damaged workbook, or has a password",
        ),
    ],
)
def test_a_workbook_that_cannot_be_opened(save, damage, message):
    path = save(Data=DATA)
    damage(path)
    with pytest.raises(InputError, match=message):
        read_table(path)
