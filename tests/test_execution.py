"""Threads, processes, a cluster and several devices; the cache; and runs that are killed."""

import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import dask
import psutil
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import netcs_jax as ncs
from netcs_jax.cli.commands import main
from netcs_jax.execution import cache, jobs
from tests.test_package import run_python


@pytest.fixture(scope="module")
def files(world, tmp_path_factory):
    return world.write(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="module")
def constrain(world, files):
    return partial(ncs.constrain, references=files.reference, period=world.years, resamples=0)


@pytest.fixture(scope="module")
def serial(constrain, files):
    with dask.config.set(scheduler="synchronous"):
        return constrain(files.members, cache=False)


@pytest.fixture
def worked_on(monkeypatch):
    """The runs that are reduced from now on."""
    names, perform = [], jobs._perform
    monkeypatch.setattr(jobs, "_perform", lambda *x: names.append(x[0].split()[0]) or perform(*x))
    return names


def command(files, *options):
    words = "constrain", *files.members, "--reference", files.reference, "--period", 1995, 2014
    return list(map(str, (*words, "--resamples", 0, "--quiet", *options)))


def platforms():
    import jax

    return jax.config.jax_platforms


def test_threads_and_a_cluster_agree_with_a_serial_run(constrain, files, serial, tmp_path):
    xr.testing.assert_allclose(constrain(files.members, cache=False), serial, rtol=1e-12, atol=0)
    options = {"threads_per_worker": 1, "dashboard_address": None, "env": {"JAX_PLATFORMS": ""}}
    with LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster:
        with Client(cluster) as client:
            assert "cpu" not in client.run(platforms).values()
            found = constrain(files.members, cache=False)
            assert set(client.run(platforms).values()) == {"cpu"}
        xr.testing.assert_allclose(found, serial, rtol=1e-12, atol=0)
        before = cluster.scheduler.n_tasks
        options = "--scheduler", cluster.scheduler_address, "--no-cache", "--out", tmp_path
        assert main(command(files, *options)) == 0
        assert cluster.scheduler.n_tasks - before == len(files.members)
    xr.testing.assert_allclose(ncs.open_result(tmp_path), serial, rtol=1e-12, atol=0)


def test_only_what_changed_is_done_again(
    constrain, files, serial, tmp_path, worked_on, monkeypatch
):
    members = [shutil.copy(path, tmp_path) for path in files.members[:4]]
    cached = partial(constrain, cache=tmp_path / "cache")
    cached(members[:3])
    worked_on.clear()
    result = cached(members)
    assert worked_on == ["Pseudo-02_r2i1p1f1"]
    xr.testing.assert_identical(result, constrain(members, cache=False))

    # The same size and the same time of modification, as after `cp -p`.
    before = os.stat(members[0])  # noqa: PTH116
    changed = xr.load_dataset(members[0])
    changed["tos"].values *= 1.5
    changed.to_netcdf(members[0])
    os.utime(members[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    worked_on.clear()
    assert cached(members).wwd[0] != pytest.approx(result.wwd[0].item(), rel=0.01)
    assert worked_on == ["Pseudo-01_r1i1p1f1"]
    for setting in ({"delta": 0.6}, {"nodes": 3}, {"alpha": 0.3}, {"drop_regions": [3]}):
        xr.testing.assert_identical(
            cached(members, **setting), constrain(members, cache=False, **setting)
        )

    expected = cached(members)
    for entry in (entries := list(tmp_path.glob("cache/runs/*"))):
        entry.write_bytes(entry.read_bytes()[:-500])
    xr.testing.assert_identical(cached(members), expected)
    monkeypatch.setattr(cache, "MAX_BYTES", 10**5)
    cache.Cache.at(tmp_path / "cache").prune()
    assert 0 < sum(entry.stat().st_size for entry in entries if entry.exists()) <= 10**5


@pytest.mark.slow
def test_evaluate_from_the_cache_equals_evaluate_without(families, tmp_path, worked_on):
    files = families.write(tmp_path)
    members = ncs.open_ensemble(files["ensemble"]).members[:2]
    evaluate = partial(ncs.evaluate, members, files["references"], tau_max=4)
    for options in ({"seasons": ["DJF", "JJA"]}, {"seasons": ["JJA", "DJF"], "tolerance": 1}):
        expected = evaluate(cache=False, **options)
        for runs in (3, 0):
            worked_on.clear()
            xr.testing.assert_equal(evaluate(cache=tmp_path, **options), expected)
            assert len(worked_on) == runs


def test_members_of_one_file_are_told_apart(world, constrain, serial, tmp_path):
    pair = xr.concat(world.members()[:2], xr.DataArray(["r1", "r2"], dims="member"))
    pair.to_dataset().to_zarr(tmp_path / "pair.zarr", zarr_format=2)
    for _ in range(2):
        assert constrain(tmp_path / "pair.zarr").wwd.values == pytest.approx(serial.wwd.values[:2])


def test_a_damaged_file_is_named_and_costs_no_other_member(constrain, files, tmp_path, worked_on):
    damaged = tmp_path / files.members[0].name
    xr.load_dataset(files.members[0]).to_netcdf(damaged, encoding={"tos": {"zlib": True}})
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[: len(whole) // 2] + bytes(999) + whole[len(whole) // 2 + 999 :])
    members = [damaged, *files.members[1:4]]
    with pytest.raises(ncs.InputError, match=f"{damaged.name} cannot be read"):
        constrain(members, cache=tmp_path)
    damaged.write_bytes(whole)
    worked_on.clear()
    constrain(members, cache=tmp_path)
    assert worked_on == ["Pseudo-01_r1i1p1f1"]


@pytest.mark.slow
def test_a_killed_run_finishes_on_restart(files, serial, tmp_path):
    words = command(files, "--workers", 2, "--cache", tmp_path / "cache", "--out", tmp_path / "out")
    start = [sys.executable, "-m", "netcs_jax", *words]

    def until(condition):
        while not (found := condition()):
            assert process.poll() is None
            time.sleep(0.01)
        return found

    def workers():
        children = psutil.Process(process.pid).children()
        return [child for child in children if "spawn_main" in " ".join(child.cmdline())]

    with subprocess.Popen(start, stderr=subprocess.PIPE, text=True) as process:
        until(workers)[0].kill()
        assert "A worker was killed" in process.communicate()[1]
    for moment in ("cache/runs/*.npz", "out/.writing-*/result.nc"):
        with subprocess.Popen(
            start, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            until(lambda moment=moment: list(tmp_path.glob(moment)))
            orphans = psutil.Process(process.pid).children()
            process.send_signal(signal.SIGKILL)
        _, alive = psutil.wait_procs(orphans, timeout=3)
        assert {each.status() for each in alive} <= {psutil.STATUS_ZOMBIE}
        assert not (tmp_path / "out/result.nc").exists()
    assert main(words) == 0
    xr.testing.assert_allclose(ncs.open_result(tmp_path / "out"), serial, rtol=1e-12, atol=0)


@pytest.mark.slow
def test_members_are_shared_out_among_devices():
    run_python(
        """
from functools import partial
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)
from netcs_jax import core

def analyse(series):
    graph = core.pcmci(series, tau_max=2, max_parents=6)
    return graph.p_matrix, core.causal_effects(series, graph.links).ace

ensemble = np.random.default_rng(0).normal(size=(8, 200, 4)).cumsum(axis=1) % 3
expected = jax.jit(jax.vmap(analyse))(ensemble)
found = core.over_members(analyse)(ensemble)
assert [len(shard.data) for shard in found[0].addressable_shards] == [2, 2, 2, 2]
for ours, theirs in zip(found, expected):
    np.testing.assert_allclose(ours, theirs, atol=1e-12)
np.testing.assert_allclose(core.over_members(jax.numpy.sum)(ensemble[:5]), ensemble[:5].sum((1, 2)))
"""
    )
