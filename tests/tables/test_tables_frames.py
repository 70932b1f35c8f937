"""A DataFrame as a table: its names and types, and a study that holds one."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_bits

import biasvar
from biasvar._errors import InputError
from biasvar._tables import as_csv, read_table

Y = [3.0, 1.5, 4, 1, 5.5, 9]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(24, 3)), columns=["a", "b", "y"])
    return frame.assign(group=pd.Categorical(["low", "mid", "high"] * 8, ["low", "mid", "high"]))


def study(table, **changes):
    design = {"kind": "table", "path": table, "response": "y", "categories": "code"}
    estimators = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": [1, 10]}}
    return {"design": design, "truth": {"fit": "ols"}, "replicates": 200, "estimators": estimators} | changes


def run(config, **options):
    return biasvar.run(config, **{"jobs": 1, "figures": False} | options)


@pytest.mark.parametrize(
    ("column", "names", "last"),
    [
        (pd.array([1, 7, 2, 2, 0, 4], "Int8"), ["x"], [4]),
        (np.float32([1, 7, 2, 2, 0, 0.25]), ["x"], [0.25]),
        ([Decimal(text) for text in ("1", "7", "2", "2", "0", "1.234")], ["x"], [1.234]),
        ([True, False] * 3, ["x=True"], [0]),
        (pd.array([False, True] * 3, "boolean"), ["x=True"], [1]),
        (["01", "1"] * 3, ["x=1"], [1]),
        (["EU", "NA"] * 3, ["x=NA"], [1]),
        (pd.Categorical([4, 6, 8] * 2, [8, 2, 6, 4]), ["x=6", "x=4"], [0, 0]),
    ],
)
def test_the_type_of_a_column_decides_how_it_is_used(column, names, last):
    table = read_table(pd.DataFrame({"x": column, "y": Y}), response="y", categories="code")
    assert (list(table.names), table.inputs[-1].tolist(), table.response.tolist()) == (names, last, Y)


def test_dates_and_the_index_are_no_inputs():
    frame = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=6), "x": Y[::-1], "y": Y}, index=Y)
    table = read_table(frame, response="y", categories="code")
    assert table.names == ("x",) and "dates" in table.left_out["when"]


@pytest.mark.parametrize(
    ("labels", "response", "names"),
    [([0, 1], 1, ("0",)), (pd.MultiIndex.from_tuples([("x", "sum"), ("y", "")]), "y", ("x sum",))],
)
def test_labels_that_are_not_text(labels, response, names):
    assert read_table(pd.DataFrame(np.c_[Y[::-1], Y], columns=labels), response=response).names == names


def test_each_kind_of_missing_value():
    frame = pd.DataFrame(
        {"a": pd.array([None, 1, 2, 5, 3, -9], "Int64"), "g": ["u", None, "", "u", "v", "v"], "y": Y}
    )
    table = read_table(frame, response="y", categories="code", missing="drop", na_values=-9)
    assert table.inputs.tolist() == [[5, 0], [3, 1]]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda data: data.head(0), {}, "the DataFrame is empty"),
        (
            lambda data: data.assign(a=data.a.mask(data.index == 3)).rename(index={3: "Utah"}),
            {},
            "row Utah, column 'a'.*missing",
        ),
        (
            lambda data: data.assign(a=data.a.mask(data.index == 3, np.inf)),
            {},
            "row 3, column 'a': 'inf' is not a number",
        ),
        (lambda data: data.rename(columns={"b": "a"}), {}, "'a' names both"),
        (lambda data: data.assign(y=data.y.astype(str)), {}, "'y' cannot be used.*pandas.to_numeric"),
        (lambda data: data, {"sheet": 1}, "not a file. Remove `sheet`"),
    ],
)
def test_a_frame_that_cannot_be_used(data, change, options, message):
    with pytest.raises(InputError, match=message):
        read_table(change(data), response="y", **options)


@pytest.mark.parametrize(
    "names", [["=1+1", 'say "a", b'], ["1", "2020"], ["# a", "id"], ["NA", "-"], ["a;b;c", "é"]]
)
def test_the_file_that_stands_for_a_frame_has_its_numbers(data, tmp_path, names):
    table = read_table(
        data.rename(columns=dict(zip("ab", names, strict=True))), response="y", columns=[*names, "group"]
    )
    content, options = as_csv(table)
    (tmp_path / "saved.csv").write_bytes(content)
    again = read_table(tmp_path / "saved.csv", **options.as_keys())
    assert not content.startswith((b"=", b'"='))
    assert again.names == table.names
    assert np.array_equal(again.inputs, table.inputs) and np.array_equal(again.response, table.response)


def test_a_frame_gives_the_bits_of_its_file(data, tmp_path):
    data = data.astype({"group": str})
    data.to_csv(tmp_path / "data.csv")
    assert_same_bits(run(study(data)), run(study(tmp_path / "data.csv")))


def test_a_study_is_stored_reopened_and_extended_without_repeating_work(data, tmp_path, monkeypatch):
    first = run(study(data), output=tmp_path)
    stored = biasvar.load(tmp_path)
    assert_same_bits(first, stored)
    assert stored["problem"]["feature"].values.tolist() == ["a", "b", "group=mid", "group=high"]
    biasvar.report(stored, tmp_path, figures=())
    assert "coded against group=low" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="stands for a DataFrame"):
        run(json.loads(stored.attrs["config"]))
    with monkeypatch.context() as patch:
        patch.setattr("biasvar._simulate.blocks._run_block", None)
        assert_same_bits(first, run(study(data.copy()), output=tmp_path))
    longer = study(data, replicates=400)
    assert_same_bits(run(longer, output=tmp_path), run(longer))


def edit_a_value(data):
    data.loc[5, "a"] = np.nextafter(data.loc[5, "a"], 9)


def reorder_the_levels(data):
    data["group"] = data["group"].cat.reorder_categories(["high", "mid", "low"])


@pytest.mark.parametrize("edit", [edit_a_value, reorder_the_levels])
def test_an_edited_frame_never_meets_the_work_of_the_earlier_one(data, tmp_path, edit):
    experiment = biasvar.Experiment(study(data))
    first = run(experiment, output=tmp_path)
    edit(data)
    with pytest.raises(InputError, match="the DataFrame has changed"):
        run(study(data), output=tmp_path)
    assert_same_bits(first, run(experiment, output=tmp_path))
    assert_same_bits(run(study(data), output=tmp_path, overwrite=True), run(study(data)))


@pytest.mark.parametrize("form", ["sweep", "scenarios"])
def test_frames_as_the_levels_of_a_study(data, form):
    tables = {"all": data, "half": data.head(12)}
    levels = {
        "sweep": {"design.path": tables},
        "scenarios": {name: {"design.path": each} for name, each in tables.items()},
    }
    result = run(study(data) | {form: levels[form]})
    assert result["problem"]["n"].values.tolist() == [24, 12]
    assert len(json.loads(result.attrs["tables"])) == 2


def test_a_frame_may_still_stand_for_the_rows_of_a_matrix(data):
    config = study(None, design={"kind": "matrix", "rows": data[["a", "b"]]}, truth={"theta": [1, 2]})
    assert biasvar.Experiment(config).to_dict()["design"]["rows"] == data[["a", "b"]].to_numpy().tolist()


@pytest.mark.slow
def test_worker_processes_and_a_cluster_give_the_bits_of_one_thread(data):
    from distributed import LocalCluster

    config = study(data, sweep={"noise.sigma": list(range(1, 25))})  # so many cells go to processes
    alone = run(config)
    assert_same_bits(alone, run(config, jobs=2))
    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster:
        assert_same_bits(alone, run(config, jobs=None, scheduler=cluster))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_assess_writes_a_config_that_runs_without_the_frame(data, tmp_path):
    assessment = biasvar.assess(data, response="y", categories="code", output=tmp_path, jobs=1)
    assert list(assessment.coefficients) == ["a", "b", "group=mid", "group=high"]
    again = run(tmp_path / "config.yaml", overrides={"store.estimates": 100})  # as many as `assess` keeps
    assert_same_bits(assessment.result.drop_nodes("assessment"), again)
