"""The commands, their files and the report."""

import inspect
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import xarray as xr

import netcs_jax as ncs
from netcs_jax.cli.commands import main
from netcs_jax.cli.signatures import parameters

STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="module")
def files(world, tmp_path_factory):
    return world.write(tmp_path_factory.mktemp("world"))


def netcs(*words):
    return main(list(map(str, words)))


def test_constrain_then_add_a_model_then_weigh(files, constrained, tmp_path, capsys):
    first, second, third = (tmp_path / name for name in "abc")
    options = "--reference", files.reference, "--targets", files.targets, "--period", 1995, 2014
    assert netcs("constrain", *files.members[2:], *options, "--out", first) == 0
    printed = capsys.readouterr()
    assert "14 members of 7 models" in printed.out
    assert "Members: 100%" in printed.err
    page = (first / "report.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/png') == 14
    assert not re.search(r'(src|href)="(?!data:)', page)

    assert (
        netcs("constrain", *files.members[:2], "--add-to", first, "--out", second, "--quiet") == 0
    )
    assert capsys.readouterr().err == ""
    assert netcs("weigh", second / "result.nc", "--targets", files.targets, "--out", third) == 0
    for folder in (second, third):
        xr.testing.assert_allclose(ncs.open_result(folder).estimate, constrained.estimate)
    stored = ncs.open_result(second)
    assert stored.member_source.values.tolist() == list(map(str, files.members))
    assert (stored.format_version, stored.seed, stored.targets) == (2, 0, str(files.targets))


def test_regions_keep_an_existing_result_and_serve_constrain(files, constrained, tmp_path, capsys):
    assert netcs("regions", files.reference, "--out", tmp_path) == 0
    found = ncs.open_result(tmp_path)
    xr.testing.assert_equal(found["mask"], constrained["mask"])
    assert netcs("regions", files.reference, "--out", tmp_path, "--delta", 0.7) == 1
    assert "--overwrite" in capsys.readouterr().err
    xr.testing.assert_identical(ncs.open_result(tmp_path), found)

    options = "--reference", files.reference, "--period", 1995, 2014, "--regions", tmp_path
    assert netcs("constrain", files.members[0], *options, "--out", tmp_path / "own") == 0
    assert "nearest models" in capsys.readouterr().out
    assert ncs.open_result(tmp_path / "own").wwd[0] == pytest.approx(constrained.wwd[0].item())


def test_bad_input_leaves_one_message_and_no_result(files, tmp_path, capsys):
    out = tmp_path / "out"
    assert (
        netcs("constrain", *files.members, "--reference", files.reference, "--out", out, "--quiet")
        == 1
    )
    assert re.fullmatch(
        r"netcs: 17 problems:\n(- .*does not cover the period 1975–2014\n){17}",
        capsys.readouterr().err,
    )
    assert not out.exists()


def test_the_demo_says_that_it_is_synthetic_and_shows_the_truth(tmp_path, capsys):
    assert netcs("demo", "--models", 4, "--members", 1, "--tie", 0, "--out", tmp_path) == 0
    truth = ncs.synthetic.pseudo_ensemble(4, 1, tie=0).truth["ECS"]
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "The data is synthetic" in text
        assert f"{truth:.3f}" in text
    assert len(list(tmp_path.glob("data/members/*.nc"))) == 4


def test_names_stay_text_in_the_report(tmp_path):
    models = ["<script>alert(1)</script>", r"$\bad{$", "=1+1"]
    distances = {"model": models, "wwd": [1, 2, 3], "<b>$x^$": [2, 1, 3]}
    result = ncs.weigh(
        distances, {"model": models, "<i>$y^$": [2.0, 3, 4]}, diagnostics=["wwd", "<b>$x^$"]
    )
    ncs.report.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<i>|<b>\\$", page)
    ncs.report.write_tables(result, tmp_path / "tables.xlsx")
    cells = [
        cell for row in openpyxl.load_workbook(tmp_path / "tables.xlsx")["weights"] for cell in row
    ]
    assert [cell.data_type for cell in cells if cell.value in models] == ["s"] * 3


@pytest.mark.parametrize("stored", sorted(STORED.glob("*.nc")), ids=lambda path: path.stem)
def test_every_kind_of_stored_result_is_drawn_again(stored, tmp_path, capsys):
    assert netcs("report", stored, "--out", tmp_path, "--tables") == 0
    assert ncs.report.summary(ncs.open_result(stored)) in capsys.readouterr().out
    assert "netcs_jax_version" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(openpyxl.load_workbook(tmp_path / "tables.xlsx").sheetnames) > 1
    (tmp_path / "report.html").write_text("my notes")
    assert netcs("report", stored, "--out", tmp_path) == 1


def test_a_result_stored_in_format_1_still_opens_and_scores():
    stored = ncs.open_result(STORED / "constrain_format_1.nc")
    assert stored.sizes["member"] == 4
    world = ncs.synthetic.pseudo_ensemble(5, 1, n_regions=4, years=(1995, 2014), resolution=6)
    extended = ncs.score(world.member("Pseudo-05"), stored)
    xr.testing.assert_equal(extended.wwd[:4], stored.wwd)
    assert extended.weight.sel(model="Pseudo-05").all()


@pytest.mark.parametrize("stored", sorted(STORED.glob("*.nc")), ids=lambda path: path.stem)
def test_an_upgrade_changes_nothing_that_was_stored(stored, constrained, tmp_path):
    before, after = xr.load_dataset(stored), ncs.open_result(stored)
    assert after.format_version == constrained.format_version
    for name in before.variables:
        xr.testing.assert_identical(after[name].variable, before[name].variable)
    for name in before.attrs.keys() - {"format_version"}:
        assert np.array_equal(after.attrs[name], before.attrs[name])
    if before.workflow == "constrain":
        assert {x for x in constrained if not re.search("varied|predictor", x)} <= set(after)
        assert ncs.weigh(stored, after.target_value.T.to_pandas()).weight.notnull().all()
        assert ncs.to_core(stored).ok
    ncs.save_result(after, tmp_path / "result.nc")
    xr.testing.assert_identical(ncs.open_result(tmp_path), after)
    assert ncs.report.summary(before) == ncs.report.summary(after)


@pytest.mark.parametrize(
    "command", ["inspect", "constrain", "evaluate", "adjust", "weigh", "project"]
)
def test_a_command_has_every_option_of_its_workflow_with_help(command, capsys):
    with pytest.raises(SystemExit):
        netcs(command, "--help")
    text = " ".join(capsys.readouterr().out.split())
    for name, parameter in inspect.signature(getattr(ncs, command)).parameters.items():
        if name not in ("progress", "cache"):
            assert name.replace("_", "-") in text
            assert parameter.default in (None, False, (), parameter.empty) or (
                re.sub("[(),]", "", f"default: {parameter.default}") in text
            )
    assert all(each.help or each.name == "progress" for each in parameters(command))


def test_other_files_and_newer_formats_are_refused(files, constrained):
    with pytest.raises(ncs.InputError, match="not a result"):
        ncs.open_result(files.reference)
    with pytest.raises(ncs.InputError, match="newer"):
        ncs.open_result(constrained.assign_attrs(format_version=99))
