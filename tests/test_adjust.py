"""`adjust` as users call it: forms of input, other runs, bad input, the command and its files."""

import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import netcs_jax as ncs
from tests.test_command_line import netcs

OPTIONS = {"season": "DJF", "penalty": 100.0}


def forced_run(run):
    return ncs.synthetic.nudged_pair(0, run, years=(2001, 2011), resolution=12).forced


@pytest.fixture(scope="module")
def run():
    return forced_run(0)


@pytest.fixture(scope="module")
def adjusted(run):
    return ncs.adjust(*run, **OPTIONS)


def assert_same(result, expected, tolerance=1e-4):
    for name in ("dynamic_trend", "thermodynamic_trend", "r2"):
        assert_allclose(result[name], expected[name], 0, tolerance, equal_nan=False)


def as_stations(field):
    stations = field.stack(station=["lat", "lon"]).reset_index("station")
    return stations.assign_coords(station=[f"S{n}" for n in range(stations.sizes["station"])])


def test_the_parts_sum_to_the_anomaly_and_december_opens_the_next_winter(run, adjusted):
    for end in ("", "_trend", "_area_mean", "_area_trend"):
        anomaly, dynamic, thermodynamic, residual, rest = (
            adjusted[part + end]
            for part in ("anomaly", "dynamic", "thermodynamic", "residual", "adjusted")
        )
        assert_allclose(dynamic + thermodynamic + residual, anomaly, 0, 1e-12, equal_nan=False)
        assert_allclose(anomaly - dynamic, rest, 0, 1e-12)
    assert "left out: 2001, 2012" in adjusted.notes
    winters = run.temperature.astype(float).resample(time="QS-DEC").mean()[4:-1:4]
    slope = np.polyfit(np.arange(10) / 10, winters.values.reshape(10, -1), 1)[0]
    assert_allclose(adjusted.anomaly_trend.values.ravel(), slope, 0, 1e-9)


def test_other_layouts_units_and_levels_give_the_same_result(run, adjusted):
    geopotential = (run.circulation.astype(float) * 9.80665).assign_attrs(units="m**2 s**-2")
    levels = xr.concat([geopotential**2, geopotential], pd.Index([85000, 50000], name="plev"))
    levels = levels.roll(lon=7, roll_coords=True)[:, :, ::-1].transpose("lon", "plev", ...)
    celsius = (run.temperature - 273.15).assign_attrs(units="degC")
    with pytest.raises(ncs.InputError, match=r"several pressure levels \(850, 500 hPa\)"):
        ncs.adjust(celsius, levels, run.gmst, **OPTIONS)
    assert_same(ncs.adjust(celsius, levels, run.gmst + 14, level=500, **OPTIONS), adjusted)


@pytest.mark.parametrize("form", ["title", "semicolons", "frame", "unc", "names", "monthly"])
def test_gmst_as_people_keep_it(run, adjusted, form, tmp_path):
    gmst = tmp_path / "gmst.csv"
    if form == "title":
        gmst.write_text("Global mean\n\n" + run.gmst[::-1].rename_axis("YEAR").to_csv(sep="\t"))
    elif form == "semicolons":
        run.gmst.to_csv(gmst, sep=";", decimal=",")
    elif form == "frame":
        gmst = run.gmst.reset_index()
    elif form == "unc":
        gmst = pd.DataFrame({"Annual Unc.": run.gmst**2, "Temperature": run.gmst, "mean 5yr": 0.1})
    elif form == "names":
        months = pd.MultiIndex.from_product([run.gmst.index * 1.0, ["January", "Jul"]])
        gmst = pd.Series(run.gmst.to_numpy().repeat(2), months)
    else:
        months = pd.date_range("2001", periods=132, freq="MS")
        gmst = xr.DataArray(run.gmst.to_numpy().repeat(12) + np.cos(months.month), {"time": months})
    assert_same(ncs.adjust(*run[:2], gmst, **OPTIONS), adjusted, 1e-9)


def test_a_station_with_gaps_changes_no_other_target(run, adjusted):
    stations = as_stations(run.temperature).copy()
    stations[:1100, 3] = np.nan
    result = ncs.adjust(stations, *run[1:], **OPTIONS)
    others = np.arange(stations.sizes["station"]) != 3
    assert_allclose(
        result.dynamic_trend[others], adjusted.dynamic_trend.values.ravel()[others], 0, 1e-8
    )
    assert result.dynamic[:, 3].isnull().equals(result.anomaly[:, 3].isnull())
    assert result.r2[3] > 0.3


def test_a_function_is_scored_on_years_that_it_never_saw(run):
    def cheat(_, run):
        return np.nan_to_num(run.temperature)

    def local(train, run):
        x, y = train.circulation.reshape(train.temperature.shape), train.temperature
        return run.circulation.reshape(run.temperature.shape) * (x * y).sum(0) / (x * x).sum(0)

    def from_the_others(train, run):
        """Anomalies sum to zero over the years, so the others' sum gives a left-out fold away."""
        return -pd.DataFrame(train.temperature).groupby(train.phase).sum().loc[run.phase] / 2

    leak = ncs.adjust(*run, method=from_the_others, season="DJF")
    assert leak.r2.median() < 0.05
    result = ncs.adjust(*run, method={"<b>$x^$": cheat, "local": local}, season="DJF")
    cheating, honest = result.r2.median(["lat", "lon"])
    assert cheating < 0.05
    assert honest > 0.15
    assert result.sel(method_name="local").dynamic.ndim == 3
    with pytest.raises(ValueError, match="read-only"):
        ncs.adjust(*run, method=lambda train, run: run.temperature.fill(0), season="DJF")
    with pytest.raises(ncs.InputError, match="must return the dynamic part"):
        ncs.adjust(*run, method=lambda train, run: run.gmst, season="DJF")


def test_heights_masked_to_a_region_equal_those_cut_to_it(run):
    targets, inside = run.temperature[:, :, 3:6], run.circulation.lon < 100
    masked, cut = (
        ncs.adjust(targets, run.circulation.where(inside, drop=drop), run.gmst, **OPTIONS)
        for drop in (False, True)
    )
    assert masked.r2_from == "cross-validation"
    assert_same(masked, cut)
    with pytest.raises(ncs.InputError, match="circles the globe"):
        ncs.adjust(
            targets, *run[1:], train=(targets, run.circulation[:, :, :9], run.gmst), **OPTIONS
        )
    gap = run.circulation.copy()
    gap[400, 2, 20] = np.nan
    assert ncs.adjust(targets, gap, run.gmst, **OPTIONS).dynamic.notnull().all()


def test_training_on_the_same_weather_is_still_scored_on_left_out_years(run, adjusted):
    result = ncs.adjust(*run, train=run, **OPTIONS)
    assert result.r2_from == "cross-validation"
    assert_same(result, adjusted, 1e-9)


@pytest.mark.slow
def test_a_network_is_saved_applied_as_it_is_and_fine_tuned(run, tmp_path):
    options = {"method": "unet", "season": "DJF", "train": forced_run(1)}
    trained = ncs.adjust(*run, epochs=3, **options)
    assert trained.r2_from == "years outside the training"
    ncs.save_unet(network := ncs.open_unet(trained), tmp_path / "unet.nc")
    assert jax.tree.all(jax.tree.map(np.array_equal, network, ncs.open_unet(tmp_path / "unet.nc")))
    ncs.save_unet(trained, tmp_path / "unet.nc", overwrite=True)
    for other in (
        (run.temperature.assign_attrs(units="degF"), run.circulation),
        (run.temperature, 1.5 * run.circulation),
    ):
        with pytest.raises(ncs.InputError, match=r"network is for other (units|levels)"):
            ncs.adjust(
                *other, run.gmst, method="unet", season="DJF", pretrained=tmp_path / "unet.nc"
            )
    applied, tuned = (
        ncs.adjust(*run, pretrained=tmp_path / "unet.nc", epochs=n, **options) for n in (0, 2)
    )
    assert_same(applied, trained, 1e-9)
    assert tuned.r2.median() > trained.r2.median() > 0.2


def test_global_winds_become_a_streamfunction_and_regional_ones_are_refused(run):
    lat, lon = np.linspace(-90, 90, 19), np.arange(0, 360, 20)
    speed = xr.DataArray([10.0, 20.0], {"time": run.temperature.time[:2]})
    u = speed * xr.DataArray(np.cos(np.deg2rad(lat))[:, None] + 0 * lon, {"lat": lat, "lon": lon})
    winds = xr.Dataset({"ua": u, "va": 0 * u})
    psi = ncs.streamfunction(winds)
    assert_allclose(psi[:, :, 0], -6.3712e6 * np.outer(speed, np.sin(np.deg2rad(lat))), 0, 1)
    regional = xr.Dataset({"u": run.circulation, "v": -run.circulation}).drop_attrs()
    with pytest.raises(ncs.InputError, match="pole to pole"):
        ncs.adjust(run.temperature, regional, run.gmst)


def detrended(field):
    line = xr.polyval(field.time, field.polyfit("time", 1).polyfit_coefficients)
    return field.copy(data=field - line + 280)


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda t, c, g: (t[:1500], c[1500:], g), {}, "do not overlap"),
        (lambda t, c, g: (t, c, g.drop([2004, 2005])), {}, "GMST is missing for 2004, 2005"),
        (lambda t, c, g: (t[:1500], c, g), {}, "Too few years for 5 folds"),
        (lambda t, c, g: (t, c[:, :, :10], g), {}, "outside the circulation's domain"),
        (lambda t, c, g: (c, t, g), {}, "swapped"),
        (lambda t, c, g: (t, c, 100 * g + 999 * (g.index == 2003)), {}, "impossible"),
        (lambda t, c, g: (t, c, g.where(g.index != 2003, -9.99)), {}, "-9.99 in 2003"),
        (lambda t, c, g: (t, c, 0 * g), {}, "GMST is constant"),
        (
            lambda t, c, g: (detrended(t.resample(time="MS").mean().astype(float)), c, g),
            {},
            "detrended",
        ),
        (lambda t, c, g: (ncs.anomalies(t, detrend=True), c, g), {}, "detrended"),
        (lambda t, c, g: (detrended(t.astype(float)), c, g), {}, "detrended"),
        (lambda *run: run, {"period": (1990, 2011)}, "do not cover"),
        (lambda *run: run, {"method": "lasso"}, "one of blend, ridge"),
        (lambda *run: run, {"train": ["a.nc"]}, "train must be"),
        (lambda *run: run, {"method": ["ridge", "analogues"]}, "library is too short"),
        (lambda *run: run, {"epochs": 3}, "epochs is for the method unet"),
        (lambda *run: run, {"method": "blend", "penalty": 3}, "penalty is for the method ridge"),
        (lambda *run: run, {"members": "apart"}, "dimension member"),
        (lambda *run: run, {"method": "unet", "covariates": {"x": [1]}}, "cannot hold covariates"),
    ],
)
def test_bad_input_names_its_cause(run, spoil, options, cause):
    with pytest.raises(ncs.InputError, match=cause):
        ncs.adjust(*spoil(*run), season="DJF", **options)


@pytest.mark.slow
def test_the_command_on_monthly_stations(run, tmp_path, capsys):
    stations = as_stations(run.temperature[:, 1:3, :4].resample(time="MS").mean())
    files = run._replace(temperature=stations).write(tmp_path)
    options = "--method", "ridge", "blend", "--train", 2001, 2008
    assert netcs("adjust", *files, *options, "--out", tmp_path) == 0
    assert "Monthly tas at 8 stations" in capsys.readouterr().out
    result = ncs.open_result(tmp_path)
    assert result.dynamic.dims == ("method_name", "time", "station")
    assert (result.r2.median("station") > 0).all()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(re.findall('src="data:image/png', page)) == 5


def test_a_result_stored_in_format_1_still_opens_and_draws(tmp_path):
    stored = ncs.open_result(Path(__file__).with_name("stored") / "adjust_format_1.nc")
    ncs.report.write_report(stored, tmp_path / "report.html")
    assert "unet" in ncs.report.summary(stored)
    network = ncs.open_unet(stored)
    assert np.isfinite(network(np.ones((1, *network.shape)))).all()
