"""Dynamical adjustment on known truth and on real data."""

import numpy as np
import pytest
import xarray as xr

import netcs_jax as ncs
from netcs_jax.synthetic import Complications, nudged_pair
from netcs_jax.workflows.scoring.adjustment import true_trend
from verification.claims import assert_allclose, assert_that

SMALL = {"years": (1994, 2023), "resolution": 10}
METHODS = ["ridge", "memory", "analogues", "dea", "unet"]


def scores(method, complications):
    table = ncs.score_adjustment(method, complications=complications, show=False, **SMALL)
    return table.sel(protocol="circulation").isel(seed=0)


@pytest.mark.truth
def test_without_complications_ridge_recovers_the_truth():
    found = scores("ridge", Complications.only())
    assert_that(found.r2, ">", 0.99)
    assert_allclose(found.slope.item(), 1, 0, 0.03, equal_nan=False)


@pytest.mark.truth
@pytest.mark.slow
def test_with_them_ridge_underestimates_trends_and_memory_does_better():
    ridge, memory = scores(["ridge", "memory"], Complications()).to_dataframe().itertuples()
    assert_that(ridge.slope, "<", 0.8)
    assert_that(abs(memory.slope - 1), "<", abs(ridge.slope - 1) / 2)
    assert_that(1 - memory.r2, "<", (1 - ridge.r2) / 2)


@pytest.mark.slow
@pytest.mark.truth
def test_heights_that_warm_are_not_taken_for_circulation():
    earlier, pair = (
        nudged_pair(0, run, complications=Complications.only("height_warming"), warming=1, **SMALL)
        for run in range(2)
    )

    def excess(**options):
        result = ncs.adjust(*pair.forced, season="JJA", train=earlier.forced, **options)
        weights = np.cos(np.deg2rad(result.lat))
        truth = true_trend(pair.dynamic, result).weighted(weights).mean()
        within = (np.abs(result.dynamic_trend) < 2 * result.dynamic_trend_error).mean(
            ["lat", "lon"]
        )
        return np.abs(result.dynamic_area_trend - truth), within

    bias, within = excess(method=METHODS, epochs=2)
    assert_that(bias, "<", 0.02)
    assert_that(within, ">", 0.85)
    bias, within = excess(circulation_kind="other")
    assert_that(bias, ">", 0.2)
    assert_that(within, "<", 0.5)


@pytest.mark.invariant
def test_a_winter_is_december_and_the_two_months_after_it():
    run = nudged_pair(**SMALL).forced
    result = ncs.adjust(*run, season="DJF", penalty=100)
    winters = run.temperature.astype(float).resample(time="QS-DEC").mean()[4:-1:4]
    slope = np.polyfit(np.arange(29) / 10, winters.values.reshape(29, -1), 1)[0]
    assert_allclose(result.anomaly_trend.values.ravel(), slope, 0, 1e-9)


@pytest.mark.slow
@pytest.mark.published
def test_ridge_and_memory_on_iberian_winters(data):
    files = (data / f"circulation/iberia_djf_daily/NCEP_Iberia_{x}.nc" for x in ("tas", "psl"))
    inputs = *files, data / "circulation/gistemp_annual.csv"
    result = ncs.adjust(*inputs, method=["ridge", "memory"])
    assert (result.season, result.sizes["year"]) == ("DJF", 20)
    ridge, memory = result.r2.median(["lat", "lon"])
    assert_that(memory, ">", ridge)
    assert_that(ridge, "≥", 0.62)
    with pytest.raises(ncs.InputError, match=r"too small for DEA.*ridge"):
        ncs.adjust(*inputs, method="dea")


@pytest.mark.published
def test_the_alpine_fill_value_never_enters_a_fit(data):
    stations, heights, gmst = (
        data / "circulation" / name
        for name in (
            "trentino_stations_daily_1958-2007.nc",
            "NCEP_R1_lthe_hgt_500hPa.nc",
            "gistemp_annual.csv",
        )
    )
    options = {"variable": "tasmax", "season": "all", "time_units": "hours since 1-1-1"}
    raw = xr.load_dataset(heights)
    assert (raw["hgt"] == -32767).any()
    few = xr.load_dataset(stations).isel(station=slice(4))
    result, masked = (
        ncs.adjust(few, source, gmst, **options) for source in (heights, raw.where(raw != -32767))
    )
    xr.testing.assert_allclose(result, masked)
    assert_that(result.r2.median(), ">", 0.3)
    assert_that(np.abs(result.dynamic).max(), "<", 25)
    assert "per K of smoothed GMST" in result.height_warming
