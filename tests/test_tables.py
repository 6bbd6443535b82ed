"""Tables of targets and distances, and `weigh`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netcs_jax as ncs
from netcs_jax.data.tables.distances import read_distances
from netcs_jax.workflows.constraints.targets import read_targets

CLEAN = "model,ECS,TCR\nA-1,2.5,1.5\nB-2,3.25,\nC-3,4.0,2.0\nD-4,5.0,2.5\n"
VALUES = [[2.5, 1.5], [3.25, np.nan], [4, 2], [5, 2.5]]
DISTANCES = pd.DataFrame({"model": ["A-1", "B-2", "C-3", "D-4"], "wwd": [1.0, 2, 3, 6]})


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
        CLEAN.replace(",", " , "),
        "Sensitivity by model, 2020\n\n" + CLEAN.replace("\nC", "\n,,\nC") + "\nSource: a paper\n",
        CLEAN.replace("model,ECS,TCR", "Source_ID,ecs,tcr"),
        CLEAN.replace("model", ""),
        CLEAN.replace("TCR\n", "TCR\n,K,K\n"),
        CLEAN.replace("\n", ",10.1029/x\n").replace("10.1029/x", "doi", 1),
        "".join(f"{at - 1 if at else ''},{line}\n" for at, line in enumerate(CLEAN.split())),
        "".join(
            f"{line},{'note' if at == 0 else 'fine'}\n" for at, line in enumerate(CLEAN.split())
        ),
    ],
)
def test_every_form_of_a_table_reads_the_same(saved, text):
    table = read_targets(saved(text)).table
    assert (list(table.index), list(table)) == (["A-1", "B-2", "C-3", "D-4"], ["ECS", "TCR"])
    assert_allclose(table, VALUES)


def test_spreadsheets_and_tables_in_memory(saved, tmp_path):
    frame = pd.read_csv(saved(CLEAN))
    frame.to_excel(tmp_path / "table.xlsx", startrow=2, index=False)
    indexed = frame.set_index("model")
    for source in (
        tmp_path / "table.xlsx",
        frame,
        indexed,
        indexed.to_dict(),
        indexed.to_dict("index"),
        indexed.to_xarray(),
    ):
        assert_allclose(read_targets(source).table, VALUES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "a-1,3,2\n", "duplicate targets: A-1"),
        (CLEAN.replace("4.0", "-999"), "line 4 .* sentinel"),
        (CLEAN.replace("4.0", "-99.99"), "sentinel"),
        (CLEAN.replace("4.0", "1e20"), "sentinel"),
        (CLEAN.replace("4.0", "-9.99"), "ECS of C-3 is -9.99"),
        (CLEAN.replace("4.0", "4.0*"), "line 4 has '4.0\\*' under ECS, which is not a number"),
        (CLEAN.replace("4.0", "4,0"), "line 4 has 4 cells"),
        (CLEAN.replace(",", " "), "line 3 has 2 cells"),
        (CLEAN.replace("4.0", '"4,000"'), "decimal mark"),
        (CLEAN.replace("TCR", "ecs"), "twice"),
        (CLEAN.split("\n", 1)[1], "no header"),
        ("", "no header"),
    ],
)
def test_a_bad_table_is_named_with_its_cause(saved, text, cause):
    with pytest.raises(ncs.InputError, match=rf"table\.csv.*{cause}"):
        read_targets(saved(text))


def test_another_encoding_is_refused_by_name(saved):
    with pytest.raises(ncs.InputError, match="UTF-8"):
        read_targets(saved(CLEAN, "utf-16"))


MEMBERS = "model,member,reference,WWD\nA,1,x,1\nA,1,y,3\nA,2,x,5\nA,2,y,7\nB,1,x,2\nB,1,y,4\n"


def test_distances_are_kept_by_member_and_reference(saved):
    members = read_distances(saved(MEMBERS))
    assert members.model.tolist() == ["A", "A", "B"]
    assert members.diagnostics["wwd"].by_reference.tolist() == [[1, 3], [5, 7], [2, 4]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MEMBERS + "B,1,y,4\n", "same member twice"),
        (MEMBERS + "B,2,y,4\n", "B, 2, y lacks a distance"),
        (MEMBERS.replace("y,7", "y,"), "A on line 5 is missing"),
        (MEMBERS.replace("y,7", "y,-7"), "negative"),
    ],
)
def test_bad_distances(saved, text, cause):
    with pytest.raises(ncs.InputError, match=cause):
        read_distances(saved(text))


def test_models_meet_targets_by_name_and_the_rest_are_listed(saved):
    distances = pd.concat([DISTANCES, pd.DataFrame({"model": ["Model-E5"], "wwd": [100.0]})])
    table = "model,ECS,TCR\nd-4,5,2.5\nModel-E5-0,9,9\nC-3,4,2\nB-2,3.25,\nA-1,2.5,1.5\n"
    result = ncs.weigh(distances, saved(table), sigma={"ecs": 2, "TCR": {"wwd": 1}})
    ecs, tcr = (
        np.exp(-((np.array([1, 2, 3, 6]) / 2.5 / 2) ** 2)),
        np.exp(-((np.array([1, 3, 6]) / 3) ** 2)),
    )
    assert_allclose(result.weight.sel(target="ECS"), [*ecs / ecs.sum(), 0])
    assert_allclose(result.weight.sel(target="TCR"), np.insert(tcr / tcr.sum(), [1, 3], 0))
    assert result.distance.sel(model="Model-E5").item() == 100
    assert "estimate: B-2, Model-E5 (the table has Model-E5-0)" in result.notes


def test_equal_weights_are_announced_when_no_width_passes(saved):
    result = ncs.weigh(DISTANCES, saved(CLEAN))
    assert np.isinf(result.sigma_d).all()
    assert_allclose(result.weight.sel(target="ECS"), 0.25)
    assert "No σ passed the calibration of wwd for ECS" in result.notes


@pytest.mark.parametrize(
    ("distances", "options", "cause"),
    [
        (DISTANCES[:2], {}, "Too few models: 2 of the 2"),
        (DISTANCES.assign(wwd=[0.0, 0, 0, 1]), {}, "median distance is zero"),
        (
            DISTANCES.assign(ecs=1.0),
            {"diagnostics": ["wwd", "ecs"]},
            "both a distance and a target",
        ),
        (DISTANCES.assign(realisation=[1, 2, 1, 1]), {}, "is the column 'realisation' a distance"),
        (
            DISTANCES.assign(rmse=0.5).rename(columns={"wwd": "x"}),
            {},
            "is the column 'x' a distance",
        ),
        (DISTANCES, {"sigma": {"ECS": [1, 2]}}, "one positive number"),
        (DISTANCES, {"sigma": 0}, "one positive number"),
        (DISTANCES, {"sigma": {"EQS": 1}}, "sigma names EQS"),
    ],
)
def test_bad_weighing(saved, distances, options, cause):
    with pytest.raises(ncs.InputError, match=cause):
        ncs.weigh(distances, saved(CLEAN), **options)


def test_weights_are_not_mistaken_for_distances(saved):
    with pytest.raises(ncs.InputError, match="holds no distances"):
        ncs.weigh(ncs.weigh(DISTANCES, saved(CLEAN)), saved(CLEAN))


def test_a_workbook_with_two_tables_is_refused(saved, tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for sheet in ("old", "new"):
            pd.read_csv(saved(CLEAN)).to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(ncs.InputError, match="several of its sheets"):
        read_targets(tmp_path / "two.xlsx")


def test_rows_that_sum_up_the_others_are_no_models(tmp_path):
    (path := tmp_path / "ecs.csv").write_text("model,ECS\nA,2\nB,4\nMulti-model mean,3\nTotal,6\n")
    assert read_targets(path).table.index.tolist() == ["A", "B"]


def test_a_physics_variant_that_is_alone_takes_its_own_target(saved):
    table = saved(CLEAN + "A-1-p3,3.1,1.9\nC-3-p1,4.4,2.2\n")
    variants = ["r1i1p3f1", "r1i1p2f1", "r1i1p2f1", "r1i1p1f1"]
    result = ncs.weigh(DISTANCES.assign(member=variants), table)
    assert_allclose(result.target_value.sel(target="ECS"), [3.1, 3.25, 4, 5])


def test_numbers_without_a_header_are_not_passed_over(saved):
    with pytest.raises(ncs.InputError, match="column 2 holds numbers"):
        read_targets(saved(CLEAN.replace("ECS", "")))
