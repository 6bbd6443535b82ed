"""No command replaces a file unasked, replaces its input, or reads its own output."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
import xarray as xr

import netcs_jax as ncs
from tests.test_command_line import STORED, netcs

QUICK = "--resamples", 0, "--quiet"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def files(world, tmp_path_factory):
    return world.write(tmp_path_factory.mktemp("world"))


@pytest.mark.parametrize("role", ["distances", "link", "earlier", "regions", "targets", "field"])
def test_no_input_is_replaced_under_any_name(role, world, files, constrained, tmp_path, capsys):
    ncs.save_result(constrained, stored := tmp_path / "result.nc")
    world.targets.to_excel(tmp_path / "tables.xlsx")
    os.link(stored, tmp_path / "linked.nc")
    if role == "field":
        shutil.copy(files.reference, stored)
    words = {
        "distances": ("weigh", tmp_path, files.targets),
        "link": ("weigh", tmp_path / "linked.nc", files.targets),
        "earlier": ("constrain", files.members[0], "--add-to", stored),
        "regions": (
            *("constrain", files.members[0], "--reference", files.reference),
            *("--period", *world.years, "--regions", tmp_path),
        ),
        "targets": ("weigh", STORED / "constrain_format_1.nc", tmp_path / "tables.xlsx"),
        "field": ("regions", tmp_path),
    }[role]
    before = contents(tmp_path)
    assert netcs(*words, "--out", tmp_path, "--overwrite", "--quiet") == 1
    assert "is an input, and would be replaced" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_results_and_the_cache_inside_the_input_are_not_read(files, tmp_path, monkeypatch):
    for path in files.members[:2]:
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    options = "--reference", files.reference, "--period", 1995, 2014, "--cache", "cache", *QUICK
    assert netcs("constrain", ".", *options, "--out", "first") == 0
    first = ncs.open_result("first")
    assert netcs("constrain", "**/*.nc", *options, "--out", "first", "--overwrite") == 0
    xr.testing.assert_equal(ncs.open_result("first").wwd, first.wwd)
    assert len(ncs.open_ensemble(tmp_path)) == 2


def test_the_demo_keeps_the_users_files(tmp_path, capsys):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/targets.csv").write_text("model,ECS\nMine,3.3\n")
    before = contents(tmp_path)
    assert netcs("demo", "--models", 3, "--members", 1, "--out", tmp_path) == 1
    assert "targets.csv exists" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_report_is_drawn_again_but_an_edited_file_is_kept(tmp_path, capsys):
    models = list("ABCD")
    pd.DataFrame({"model": models, "wwd": [1.0, 2.5, 3, 4]}).to_csv(tmp_path / "d.csv")
    pd.DataFrame({"model": models, "ECS": [2.0, 3, 4, 5]}).to_csv(tmp_path / "t.csv")
    assert netcs("weigh", tmp_path / "d.csv", tmp_path / "t.csv", "--out", tmp_path, *QUICK) == 0
    assert netcs("report", tmp_path, "--tables") == 0
    for name in ("tables.xlsx", "report.html"):
        (tmp_path / name).write_text("my notes")
        before = contents(tmp_path)
        assert netcs("report", tmp_path, "--tables") == 1
        assert f"{name} exists" in capsys.readouterr().err
        assert contents(tmp_path) == before
        assert netcs("report", tmp_path, "--tables", "--overwrite") == 0


@pytest.mark.parametrize(
    "error",
    [RuntimeError("NetCDF: HDF error"), OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()],
)
def test_a_full_disk_or_ctrl_c_gives_one_line_and_loses_nothing(
    error, constrained, tmp_path, capsys, monkeypatch
):
    def fail(_, path, **__):
        path.write_text("half a file")
        raise error

    ncs.save_result(constrained, tmp_path / "result.nc")
    (tmp_path / "report.html").write_text("the earlier page")
    ncs.synthetic.planted_field(4, years=(1995, 2014), resolution=6).field.to_netcdf(
        tmp_path / "f.nc"
    )
    before = contents(tmp_path)
    monkeypatch.setattr(xr.Dataset, "to_netcdf", fail)
    assert netcs("regions", tmp_path / "f.nc", "--out", tmp_path, "--overwrite", "--quiet") > 0
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_ctrl_c_while_workers_start_gives_one_line(files, tmp_path):
    words = "constrain", *files.members, "--reference", files.reference, "--period", 1995, 2014
    words += "--workers", 2, "--no-cache", "--out", tmp_path, *QUICK
    start = [sys.executable, "-m", "netcs_jax", *map(str, words)]
    with subprocess.Popen(start, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        # Two workers, and the process that tracks their locks.
        while len(psutil.Process(process.pid).children()) < 3:
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.3)
        os.killpg(process.pid, signal.SIGINT)
        assert len(process.communicate()[1].splitlines()) == 1
    assert process.returncode == 130
    assert not contents(tmp_path)
