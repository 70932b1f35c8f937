"""Which columns and rows make the model: categories, exclusions, and missing values."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest

import biasvar
from biasvar._errors import BiasvarWarning, InputError
from biasvar._tables import Coding, Gap, MissingCode, Options, read_table, without_constants

SHOP = """name,size,town,open,y
Ann,3.5,York,TRUE,10
Bob,2,Bath,FALSE,7
Cy,4,Hull,FALSE,12
Di,1.5,York,TRUE,6
Ed,6,Hull,TRUE,19
Flo,5,Bath,FALSE,11
Gus,2.5,York,FALSE,9
"""
GAPS = """a,b,c,y
1.5,,,1
2.5,,,4
4,,,2
7,,2,8
3,1,,
6,3,5,3
8,2,1,9
"""


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "data.csv").write_text(content, encoding="utf-8")
        return tmp_path / "data.csv"

    return save


def study(**design):
    design = {"kind": "table", "response": "y"} | design
    return {
        "design": design,
        "truth": {"fit": "ols"},
        "replicates": 20,
        "estimators": {"ols": {"kind": "ols"}},
    }


@pytest.mark.parametrize("options", [{}, {"categories": "code"}, {"columns": ["size", "Town", "open"]}])
def test_categories_are_coded_as_pandas_codes_them(save, options):
    table = read_table(save(SHOP), response="y", **options)
    text = pd.read_csv(io.StringIO(SHOP), dtype={"open": str})
    expected = pd.get_dummies(text[["size", "town", "open"]], prefix_sep="=", drop_first=True)
    assert table.names == tuple(expected.columns)
    assert np.array_equal(table.inputs, expected.to_numpy(float))
    assert table.codings == (Coding("town", "Bath", ("Hull", "York")), Coding("open", "FALSE", ("TRUE",)))
    assert list(table.left_out) == ["name"] and "too many levels" in table.left_out["name"]


def test_categories_that_are_omitted_cost_no_rows(save):
    table = read_table(save(SHOP.replace("2,Bath", "2,NA")), response="y", categories="omit")
    assert (table.names, table.rows_kept) == (("size",), 7)


def with_column(*cells):
    """Twelve rows, in which the column `c` takes these cells in turn."""
    return "x,c,y\n" + "".join(f'{row * row}.5,"{cells[row % len(cells)]}",{row % 5}\n' for row in range(12))


@pytest.mark.parametrize(
    "form",
    [
        "2020-04-0{}",
        "{}.4.2020",
        "4/{}/20 0:00",
        "{}-Apr",
        "April {}, 2020",
        "2020-0{}",
        "2020Q{}",
        "0{}:30",
        "Q{} 2020",
        "2020-W1{}",
        "{}. März 2020",
        "{} de abril de 2020",
        "2020年4月{}日",
        "2020040{}",
        "{} days 00:00:00",
    ],
)
def test_dates_that_recur_are_no_category(save, form):
    table = read_table(save(with_column(*map(form.format, (1, 2, 3)))), response="y")
    assert table.names == ("x",) and table.left_out["c"].startswith("dates")


@pytest.mark.parametrize(
    "levels", [("May", "June"), ("10-19", "20-29"), ("1 market", "2 markets"), ("1:1", "1:2")]
)
def test_levels_that_only_resemble_dates_are_coded(save, levels):
    assert len(read_table(save(with_column(*levels)), response="y").names) == 2


@pytest.mark.parametrize(
    ("name", "first", "is_input"),
    [
        ("Date", 43922, False),
        ("OrderDate", 43922, False),
        ("timestamp", 1600000000.0, False),
        ("income", 43922, True),
        ("candidate", 43922, True),
        ("flowering date", 120, True),
    ],
)
def test_a_spreadsheet_s_serial_dates_are_known_by_their_name(save, name, first, is_input):
    path = save(with_column(first, first + 7, first + 30).replace("x,c,y", f"x,{name},y"))
    assert (name in read_table(path, response="y").names) == is_input
    assert read_table(path, response="y", columns=name).names == (name,)


def test_occasional_remarks_are_no_category(save):
    table = read_table(save(with_column("late", "", "", "rain", "", "")), response="y")
    assert (table.names, table.rows_kept) == (("x",), 12)


def test_a_stray_word_makes_no_category_of_numbers_even_when_pandas_read_them(save):
    path = save(with_column(1, 2, 3, 1, 2, "lost"))
    for source in (path, pd.read_csv(path)):
        with pytest.raises(InputError, match="'lost' is not a number"):
            read_table(source, response="y")


def test_a_title_that_mentions_the_response_is_no_header(save):
    content = "Yield of a crop in a trial of a feed\n\ndose yield\n0 6.4\n1 6.1\n2 5.7\n"
    for options in ({"response": "yield"}, {"exclude": "yield"}):
        assert read_table(save(content), **options).names == ("dose",)


@pytest.mark.parametrize("spelled", ["York\0", "York\u200b", "\x1b[1;31mYork\x1b[0m"])
def test_characters_that_cannot_be_seen_make_no_level(save, spelled):
    clean = read_table(save(SHOP), response="y", categories="code")
    table = read_table(
        save(SHOP.replace("York", spelled, 1)), response="y", categories="code", encoding="utf-8"
    )
    assert table.names == clean.names and np.array_equal(table.inputs, clean.inputs)


def test_levels_as_people_type_them(save):
    typed = (
        SHOP.replace("3.5,York", '3.5," York "')
        .replace("York,TRUE,6", "ＹＯＲＫ.,true,6")
        .replace("Bath", "None")
    )
    assert read_table(save(typed), response="y", categories="code").names == (
        "size",
        "town=None",
        "town=York",
        "open=TRUE",
    )


def test_short_codes_keep_their_letter_case(save):
    table = read_table(save("gene,y\n" + "AA,1\nAa,2\naa,5\n" * 2), response="y", categories="code")
    assert table.codings == (Coding("gene", "AA", ("Aa", "aa")),)


def test_a_level_that_is_only_in_dropped_rows_is_no_input_and_no_baseline(save):
    content = SHOP.replace("FALSE,7", "FALSE,").replace("5,Bath", "NA,Bath")
    table = read_table(save(content), response="y", categories="code", missing="drop")
    assert table.codings[0] == Coding("town", "Hull", ("York",))
    assert table.inputs[:, 1].tolist() == [1, 0, 1, 0, 1]


def test_a_missing_level_is_a_missing_value(save):
    with pytest.raises(InputError, match="row 3, column 'town': the value is missing"):
        read_table(save(SHOP.replace("2,Bath", "2,")), response="y", categories="code")


def test_exclude_steers_round_faults(save):
    table = read_table(
        save(SHOP.replace("3.5", "big")), response="y", categories="code", exclude=["SIZE", "town"]
    )
    assert table.names == ("open=TRUE",)
    assert table.left_out["size"] == table.left_out["town"] == "named in `exclude`"


def test_the_columns_that_cost_rows_are_named(save):
    table = read_table(save(GAPS), response="y", missing="drop")
    assert (table.rows_read, table.rows_kept) == (7, 2)
    assert table.gaps == (Gap("y", 1, True, 2), Gap("b", 4, False, 3), Gap("c", 4, False, 6))
    assert [gap.column for gap in table.costly_inputs] == ["b", "c"]
    assert read_table(save(GAPS), response="y", missing="drop", exclude=["b", "c"]).rows_kept == 6
    with pytest.raises(
        InputError, match=r"'b' lacks 4, 'c' lacks 4\. Leaving out 'b', 'c'.*keep 6 rows, not 2"
    ):
        read_table(save(GAPS), response="y")


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ("12 30 -999 18 -999", [(-999, 2)]),
        ("12000 90000 -99 41000 0", [(-99, 1)]),
        ("-3.5 2 999.9 1 0", [(999.9, 1)]),
        ("1 2 998 3 999", [(998, 1), (999, 1)]),
        ("35 99 72 18 60", []),
        ("-99 -40 55 10 -70", []),
        ("1 2 5000 3 2", []),
    ],
)
def test_a_value_that_looks_like_a_code_is_pointed_out(save, cells, codes):
    table = read_table(save("a\n" + "\n".join(cells.split())))
    assert table.missing_codes == tuple(MissingCode("a", *code) for code in codes)


@pytest.mark.parametrize("code", [-999, "-999", "−999.0"])
def test_na_values_match_words_as_written_and_numbers_by_value(save, code):
    content = "a;y\n1,5;3\n-999,0;1\n2;lost\n-999;4\n7;2\n"
    table = read_table(save(content), response="y", na_values=[code, "lost"], missing="drop")
    assert (table.inputs.tolist(), table.response.tolist(), table.missing_codes) == ([[1.5], [7]], [3, 2], ())


def test_without_constants_the_design_reads_the_numbers_that_were_fitted(save):
    path = save("a,flat,g,y\n1.5,1,u,2\n2.5,,v,4\n4,1,u,3\n7,1,v,9\n")
    table, options = without_constants(path, Options(response="y", missing="drop", categories="code"))
    assert (table.names, table.left_out) == (("a", "g=v"), {"flat": "constant"})
    assert np.array_equal(read_table(path, **options.as_keys()).inputs, table.inputs)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (SHOP.replace("3.5", "-999"), {}, r"-999 in 1 row\(s\) of 'size'.*na_values"),
        (SHOP.replace("Hull", "york"), {"categories": "code"}, "'town' is coded with 'york' as 'York'"),
        (GAPS, {"missing": "drop"}, "only 2 of the 7 rows.*'b', 'c'.*keep 6"),
    ],
)
def test_a_run_warns_of_what_may_make_the_model_wrong(save, content, options, message):
    with pytest.warns(BiasvarWarning, match=message):
        result = biasvar.run(study(path=save(content), **options) | {"noise": {"sigma": 1}}, jobs=1)
    assert re.search(message, " ".join(str(biasvar.overview(result)).split()))


def test_the_keys_of_a_design_give_the_study_of_a_clean_file(save, tmp_path):
    rows = SHOP.replace("York", "Łódź").splitlines()[1:]
    (tmp_path / "raw.csv").write_bytes("\n".join([*rows, "Hal,-999,Bath,TRUE,3"]).encode("cp1250"))
    keys = {"header": False, "encoding": "cp1250", "na_values": -999, "missing": "drop", "exclude": 4}
    result = biasvar.run(study(path=tmp_path / "raw.csv", response=5, categories="code", **keys), jobs=1)
    assert result["problem"]["feature"].values.tolist() == ["2", "3=Hull", "3=Łódź"]
    clean = biasvar.run(study(path=save(SHOP), columns=["size", "town"]), jobs=1)
    assert np.array_equal(result["estimators/ols"]["mse"], clean["estimators/ols"]["mse"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_the_flags_of_assess_reach_the_config_that_it_writes(tmp_path, cli):
    rows = [*SHOP.splitlines()[1:], "Hal,-999,Bath,TRUE,3"]
    (tmp_path / "raw.csv").write_bytes("\n".join(rows).encode("utf-16-le"))
    flags = "--no-header --response 5 --encoding utf-16-le --na-values -999 x"
    flags += " --missing drop --categories code --exclude 4"
    status, _, messages = cli(
        "assess", str(tmp_path / "raw.csv"), *flags.split(), "-o", str(tmp_path / "out"), "-j", "1"
    )
    assert status == 0, messages
    result = biasvar.load(tmp_path / "out")
    assert json.loads(result.attrs["tables"])["raw.csv"]["columns"] == ["2", "3=Hull", "3=York"]
    again = biasvar.run(tmp_path / "out" / "config.yaml", overrides=["replicates=2"], jobs=1)
    assert np.array_equal(again["problem"]["phi"], result["problem"]["phi"])
