"""Dynamical adjustment on known truth and on real data."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

import netcs_jax as ncs
from netcs_jax.synthetic import Complications, nudged_pair
from netcs_jax.workflows.scoring.adjustment import against_truth
from verification.claims import assert_allclose, assert_that

SMALL = {"years": (1994, 2023), "resolution": 10}
PARTS = "anomaly", "dynamic", "thermodynamic", "residual", "adjusted"


def scores(method, **world):
    table = ncs.score_adjustment(method, show=False, **world)
    return table.sel(protocol="circulation").mean("seed")


def assert_calibrated(found):
    assert_allclose(found.within_errors, 0.93, 0, 0.05, equal_nan=False)
    assert_that(found.error_ratio, "<", 1.3)


def thermodynamic_coverage(result):
    miss = abs(result.thermodynamic_trend - result.anomaly_trend + result.true_dynamic_trend)
    return (miss < 1.96 * result.thermodynamic_trend_error).where(result.land).mean(["lat", "lon"])


@pytest.mark.truth
def test_without_complications_ridge_recovers_the_truth():
    found = scores("ridge", complications=Complications.only(), **SMALL).sel(method_name="ridge")
    assert_that(found.r2, ">", 0.99)
    assert_allclose(found.slope.item(), 1, 0, 0.03, equal_nan=False)


@pytest.mark.truth
@pytest.mark.slow
def test_with_them_the_default_finds_the_trend_and_ridge_knows_that_it_does_not():
    found = scores(["blend", "ridge"], seeds=range(200, 203), resolution=10)
    blend, ridge, baseline = (found.isel(method_name=at) for at in range(3))
    assert_that(blend.r2, "≥", 0.9)
    assert_allclose(blend.slope, 1, 0, 0.1)
    assert_that(ridge.slope, "<", 0.8)
    assert_that(baseline.r2, "<", blend.r2 - 0.1)
    assert_calibrated(found.isel(method_name=[0, 1]))


@pytest.mark.truth
@pytest.mark.slow
@pytest.mark.parametrize("field", ["zg500", "psi500"])
def test_the_default_on_an_atmosphere_model_with_a_nudged_twin(data, field):
    files = (data / "nudged" / name for name in ("tas.nc", f"{field}.nc", "gmst.csv"))
    twin = xr.load_dataset(data / "nudged/twin.nc")
    result = ncs.adjust(*files, method=["blend", "ridge", "analogues"])
    result = ncs.with_truth(result, twin, land=twin.land * (abs(twin.lat - 45) < 15))
    found = against_truth(result).sel(protocol="circulation")
    assert_that(found.r2[0], "≥", 0.75)
    assert_allclose(found.slope[0], 1, 0, 0.1)
    assert_that(found.r2, ">", 0)
    assert_calibrated(found.isel(method_name=[0, 1]))
    assert_allclose(thermodynamic_coverage(result)[:2], 0.93, 0, 0.05)


@pytest.mark.truth
@pytest.mark.slow
def test_a_real_pattern_of_warming_stays_thermodynamic():
    pair = nudged_pair(7, warming=0.6, **SMALL)
    result = ncs.with_truth(ncs.adjust(*pair.forced, season="JJA"), pair)
    assert_that(result.blend_pattern_weight.mean(), "<", 0.1)
    miss = result.dynamic_trend - result.true_dynamic_trend
    contrast = result.thermodynamic_trend.groupby(result.land).mean().diff("land")
    assert_that(abs(miss.groupby(result.land).mean().diff("land")) / contrast, "<", 0.1)


@pytest.mark.truth
@pytest.mark.slow
def test_the_errors_of_regions_and_of_the_thermodynamic_trend_hold_the_truth():
    regions, cells = [], []
    for seed in range(300, 306):
        pair = nudged_pair(seed, **SMALL)
        result = ncs.with_truth(ncs.adjust(*pair.forced, season="JJA"), pair)
        cells.append(thermodynamic_coverage(result))
        for south, west in product((0, 3), range(0, 36, 6)):
            part = result.isel(lat=slice(south, south + 3), lon=slice(west, west + 6))
            box = ncs.area_trends(part)
            truth = np.polyfit(box.year / 10, box.true_dynamic_area_mean, 1)[0]
            miss = box.dynamic_area_trend - truth
            regions.append(abs(miss) < 1.96 * box.dynamic_area_trend_error)
    assert_allclose(np.mean(cells), 0.93, 0, 0.05)
    assert_that(np.mean(regions), "≥", 0.88)


@pytest.mark.truth
@pytest.mark.slow
def test_noise_has_no_significant_trend_in_any_part():
    run = nudged_pair(7, **SMALL).forced
    shares = []
    for seed in range(4):
        noise = np.random.default_rng(seed).normal(size=run.temperature.shape)
        result = ncs.adjust(run.temperature.copy(data=noise), *run[1:], season="JJA")
        ratios = [abs(result[f"{x}_trend"]) / result[f"{x}_trend_error"] for x in PARTS]
        found = [result[f"{x}_trend_significant"] for x in PARTS]
        shares.append([np.mean(np.array(ratios) > 1.96, (1, 2)), np.mean(found, (1, 2))])
    alone, at_a_false_discovery_rate = np.mean(shares, axis=0)
    assert_that(alone, "≤", 0.07)
    assert_that(at_a_false_discovery_rate, "≤", 0.005)


@pytest.mark.slow
@pytest.mark.truth
def test_heights_that_warm_are_not_taken_for_circulation():
    earlier, pair = (
        nudged_pair(0, run, complications=Complications.only("height_warming"), warming=1, **SMALL)
        for run in range(2)
    )

    def excess(columns=slice(None), **options):
        run, train = (
            [x[:, :, columns] for x in y.forced[:2]] + [y.forced.gmst] for y in (pair, earlier)
        )
        result = ncs.with_truth(ncs.adjust(*run, season="JJA", train=train, **options), pair)
        miss = result.dynamic_trend - result.true_dynamic_trend
        bias = miss.weighted(np.cos(np.deg2rad(result.lat))).mean(["lat", "lon"])
        return abs(bias), result.dynamic_area_trend_error

    assert_that(excess(method=["ridge", "memory", "analogues", "dea"])[0], "<", 0.02)
    assert_that(excess(method="ridge", circulation_kind="other")[0], ">", 0.2)
    # In a region the rate is assumed: 21 m/K, where this world has 31.
    assert_that(excess(slice(8), method="ridge", height_warming=31)[0], "<", 0.02)
    bias, error = excess(slice(8), method="ridge")
    assert_that(bias, ">", 0.05)
    assert_that(bias, "<", 1.96 * error)


@pytest.mark.truth
@pytest.mark.parametrize("first_warm_month", [3, 4])
def test_a_high_that_warms_in_summer_and_cools_in_winter(first_warm_month):
    random, time = np.random.default_rng(0), pd.date_range("1984", "2023-12", freq="MS")
    summer = (time.month - first_warm_month) % 12 < 6
    index = random.normal(size=len(time)) + 0.05 * (time.year - 2003.5) * summer
    dynamic = np.where(summer, 1.5, -1.5) * np.array(index)
    gmst = pd.Series(0.02 * np.arange(40), np.arange(1984, 2024))
    values = np.array(index)[:, None, None] + 0.1 * random.normal(size=(len(time), 2, 2))
    psl = xr.DataArray(1e5 + 600 * values, {"time": time, "lat": [40, 50], "lon": [0, 10]})
    series = pd.Series(dynamic + gmst[time.year].values + 0.3 * random.normal(size=len(time)), time)
    result = ncs.adjust(series, psl, gmst, penalty=1)
    truth = np.polyfit(np.arange(40) / 10, dynamic.reshape(40, 12).mean(axis=1), 1)[0]
    assert_allclose(result.dynamic_area_trend, truth, 0, 0.03)
    assert result.fit_season[0] == ("DJF", "JFM")[first_warm_month - 3]


def iberia(data, source):
    folder = data / "circulation/iberia_djf_daily"
    fields = (xr.load_dataarray(folder / f"{source}_Iberia_{x}.nc") for x in ("tas", "psl"))
    return *fields, data / "circulation/gistemp_annual.csv"


@pytest.mark.slow
@pytest.mark.published
def test_warming_added_to_real_winters_is_thermodynamic_and_one_hot_winter_is_not_dynamic(data):
    tas, *rest = iberia(data, "NCEP")
    winter = tas.time.dt.year + (tas.time.dt.month == 12)
    plain, warming, hot = (
        ncs.adjust(tas.copy(data=tas + added), *rest)
        for added in (0, winter / 10 - 199, 3 * (winter == 1996))
    )
    assert_allclose(warming.thermodynamic_area_trend - plain.thermodynamic_area_trend, 1, 0, 0.05)
    assert_allclose(warming.dynamic_area_trend, plain.dynamic_area_trend, 0, 0.05)
    leak = (hot.dynamic_area_mean - plain.dynamic_area_mean).sel(year=1996)
    assert_that(abs(leak), "<", 0.05)


@pytest.mark.slow
@pytest.mark.published
def test_a_fit_on_a_model_is_made_stiff_enough_for_observations(data):
    observed = data / "circulation/iberia_djf_daily/EOBS_Iberia_tas.nc", *iberia(data, "NCEP")[1:]
    tuned, loose = (
        ncs.adjust(*observed, train=iberia(data, "CMIP5"), method="ridge", penalty=penalty)
        for penalty in (None, 0.004)
    )
    assert_that(tuned.r2.median(), ">", loose.r2.median() + 0.1)
    assert "17 targets lie where the training has no temperature" in tuned.notes


@pytest.mark.slow
@pytest.mark.program
@pytest.mark.parametrize("source", ["NCEP", "CMIP5"])
def test_memory_is_as_good_as_a_plain_ridge_on_lagged_days(data, source):
    result = ncs.adjust(*(inputs := iberia(data, source)), method="memory")
    sample = ncs.open_sample(result, *inputs)
    x = pd.DataFrame(sample.flat_circulation / sample.flat_circulation.std(axis=0))
    lagged = [x.groupby(sample.year).shift(lag, fill_value=0) for lag in range(3)]
    x, y = np.column_stack([*lagged, sample.gmst]), sample.temperature
    predicted = np.empty_like(y)
    for fold in (sample.year % 5 == k for k in range(5)):
        model = RidgeCV(np.logspace(-2, 4, 7)).fit(x[~fold], y[~fold])
        predicted[fold] = model.predict(x[fold])
    assert_that(
        result.r2.median(), "≥", np.median(r2_score(y, predicted, multioutput="raw_values"))
    )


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
    inputs = iberia(data, "NCEP")
    result = ncs.adjust(*inputs, method=["ridge", "memory"])
    assert (result.season, result.sizes["year"]) == ("DJF", 20)
    ridge, memory = result.r2.median(["lat", "lon"])
    assert_that(memory, ">", ridge)
    assert_that(ridge, "≥", 0.62)
    with pytest.raises(ncs.InputError, match=r"too small for DEA.*ridge"):
        ncs.adjust(*inputs, method="dea")


@pytest.mark.slow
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
    options = {
        "variable": "tasmax",
        "method": "ridge",
        "season": "all",
        "time_units": "hours since 1-1-1",
    }
    raw = xr.load_dataset(heights)
    assert (raw["hgt"] == -32767).any()
    few = xr.load_dataset(stations).isel(station=slice(4))
    result, masked = (
        ncs.adjust(few, source, gmst, **options) for source in (heights, raw.where(raw != -32767))
    )
    xr.testing.assert_allclose(result, masked)
    assert_that(result.r2.median(), ">", 0.3)
    assert_that(np.abs(result.dynamic).max(), "<", 25)
    assert result.height_warming.startswith("21.")
