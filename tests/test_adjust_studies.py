"""`adjust` as studies need it: ensembles, tables, several fields, rain, events and twins."""

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import netcs_jax as ncs
from netcs_jax.data.tables.dated import at_steps, read_stations
from netcs_jax.workflows.adjustment.opening import Opener
from tests.test_adjust import OPTIONS, as_stations, assert_same, forced_run
from tests.test_command_line import netcs

WORLD = {"years": (2001, 2011), "resolution": 12}


@pytest.fixture(scope="module")
def run():
    return forced_run(0)


@pytest.fixture(scope="module")
def adjusted(run):
    return ncs.adjust(*run, **OPTIONS)


@pytest.fixture(scope="module")
def stations(run):
    return as_stations(run.temperature[:, 2:3, 2:5]).convert_calendar("standard")


@pytest.fixture(scope="module")
def at_stations(run, stations):
    return ncs.adjust(stations, *run[1:], **OPTIONS)


def ensemble(*runs):
    members = pd.Index([f"r{at + 1}" for at in range(len(runs))], name="member")
    fields = (xr.concat([run[at] for run in runs], members) for at in range(2))
    return *fields, pd.DataFrame(dict(zip(members, (run.gmst for run in runs), strict=True)))


def test_members_apart_equal_single_runs_and_vmap(run, adjusted):
    result = ncs.adjust(*ensemble(other := forced_run(1), run), members="apart", **OPTIONS)
    assert_same(result.sel(member="r2"), adjusted, 1e-9)
    samples = [ncs.open_sample(adjusted, *each) for each in (other, run)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *samples)
    dynamic = jax.vmap(lambda x: ncs.core.Ridge(100.0).cross_validate(x).dynamic)(stacked)
    assert_allclose(dynamic, result.dynamic.values.reshape(dynamic.shape), 0, 1e-8)
    fits = (ncs.to_core(x)(samples[1]) for x in (result.sel(member="r2"), adjusted))
    assert_allclose(*fits)
    with pytest.raises(ncs.InputError, match="select one"):
        ncs.to_core(result)


@pytest.mark.slow
def test_pooled_members_share_one_better_fit(run, tmp_path):
    inputs = ensemble(run, forced_run(1), forced_run(2))
    pooled, apart = (ncs.adjust(*inputs, season="DJF", members=x) for x in (None, "apart"))
    assert (pooled.r2.median(["lat", "lon"]) > apart.r2.median(["lat", "lon"])).all()
    assert_allclose(pooled.anomaly_trend, apart.anomaly_trend)
    assert xr.corr(pooled.dynamic_trend, apart.dynamic_trend) > 0.9
    ncs.save_result(pooled, tmp_path / "result.nc")
    assert netcs("report", tmp_path, "--tables") == 0
    assert "blend, r3" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(ncs.InputError, match="share their weather"):
        ncs.adjust(*ensemble(run, run), **OPTIONS)
    with pytest.raises(ncs.InputError, match="lacks the temperature's member r1"):
        ncs.adjust(inputs[0], *run[1:], **OPTIONS)


@pytest.mark.parametrize("form", ["long", "wide", "day first", "columns"])
def test_stations_in_tables(run, stations, at_stations, form, tmp_path):
    path, places = tmp_path / "tas.csv", stations.station.to_dataframe()[["lat", "lon"]]
    wide = stations.astype(float).to_pandas()
    if form == "long":
        long = stations.astype(float).to_dataframe("Tmean (degC)").reset_index()
        long.sample(frac=1, random_state=0).sort_values("station").to_csv(path, index=False)
    elif form == "day first":
        wide.rename_axis("Date").to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y")
    elif form == "columns":
        parts = {x: getattr(wide.index, x) for x in ("year", "month", "day")}
        wide.assign(**parts).to_csv(path, index=False)
    else:
        path = wide
    result = ncs.adjust(
        path, *run[1:], stations=None if form == "long" else places[::-1], **OPTIONS
    )
    assert_same(result, at_stations, 1e-8)
    assert result.anomaly.attrs == ({"units": "K"} if form == "long" else {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,a\n01/02/2000,1\n03/04/2000,2", "day first or month first"),
        ("date,a\n2000-01-01,1\n2000-13-01,2", "line 3 has '2000-13-01'"),
        ("date,a\n2000-01-01,1\n2000-01-01,2", "several values for a"),
        ("date,station,tmin,tmax\n2000-01-01,a,1,2", "name one of its columns"),
    ],
)
def test_an_unclear_table_names_its_cause(run, text, cause, tmp_path):
    (tmp_path / "tas.csv").write_text(text)
    with pytest.raises(ncs.InputError, match=cause):
        ncs.adjust(tmp_path / "tas.csv", *run[1:])


@pytest.mark.slow
def test_an_index_takes_the_whole_circulation(run, tmp_path):
    index = run.temperature[:, 2, 3].reset_coords(drop=True)
    result = ncs.adjust(index, *run[1:], **OPTIONS)
    assert result.r2.item() > 0.5
    assert (result.area_sensitivity != 0).all()
    ncs.report.write_report(result, tmp_path / "report.html")
    assert "station" not in ncs.report.summary(result).splitlines()[2]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ridge", "blend"])
def test_a_second_field_and_a_covariate_explain_what_they_cause(run, stations, method):
    heights = run.circulation
    pressure = (18 * forced_run(1).circulation).rename("psl").assign_attrs(units="Pa")
    local = pressure[:, 2, 3].values.astype(float)
    enso = pd.Series(
        np.random.default_rng(0).normal(size=132),
        pd.date_range("2001", periods=132, freq="MS"),
        name="enso",
    )
    added = (
        3e-3 * (local - local.mean())
        + 2 * enso.reindex(stations.time.values, method="ffill").values
    )
    target = stations.copy(data=stations.values + added[:, None])
    result = ncs.adjust(
        target, [heights, pressure], run.gmst, covariates=enso, method=method, season="DJF"
    )
    assert result.r2.median() > 0.8
    assert_allclose(result.covariate_slope.sel(covariate="enso"), 2, 0.15)
    found = result.area_sensitivity.sel(circulation_field="psl").sum()
    assert_allclose(found, 3e-3, 0.3)


def test_rain_has_trends_in_percent_and_trains_in_other_units(run, stations):
    rain = np.exp((stations - stations.mean("time")) / 10).rename("pr").assign_attrs(units="mm/day")
    other = forced_run(1)
    flux = (
        np.exp((other.temperature - other.temperature.mean("time")) / 10).astype(float).rename("pr")
    )
    results = [
        ncs.adjust(
            rain, *run[1:], train=((flux / size).assign_attrs(units=units), *other[1:]), **OPTIONS
        )
        for size, units in ((1, "mm d-1"), (86400, "kg m-2 s-1"))
    ]
    assert_same(*results, 1e-9)
    mean = rain.sel(time=results[0].time).mean("time")
    assert_allclose(results[0].dynamic_trend_percent, 100 * results[0].dynamic_trend / mean, 1e-5)
    assert "% per decade" in ncs.report.summary(results[0]).splitlines()[0]


def test_sensitivities_are_the_gradient_of_the_stored_fit(run, adjusted):
    fitted, sample = ncs.to_core(adjusted), ncs.open_sample(adjusted, *run)
    gradient = jax.grad(lambda x: fitted(x)[0, 2 * 30 + 3], allow_int=True)(sample).circulation[0]
    assert_allclose(adjusted.sensitivity[..., 2, 3], gradient, 0, 1e-12)
    area = np.cos(np.deg2rad(adjusted.lat))
    assert_allclose(
        adjusted.area_sensitivity,
        adjusted.sensitivity.weighted(area).mean(["lat", "lon"]),
        0,
        1e-12,
    )
    figure = ncs.report.plot_sensitivity(adjusted, lat=45, lon=-5)
    assert np.ptp(figure.axes[0].get_xlim()) < 60


def test_the_summary_of_a_selection_is_of_that_selection(run, adjusted):
    whole = ncs.area_trends(adjusted)
    xr.testing.assert_allclose(whole, adjusted)
    part, inside = (
        adjusted.isel(lat=[2], lon=[2, 3, 4]),
        (adjusted.lat == 45) & (abs(adjusted.lon - 36) < 13),
    )
    expected = float(part.dynamic_trend.mean())
    assert f"{expected:+.3f} ±" in ncs.report.summary(part)
    assert_allclose(ncs.area_trends(adjusted, inside).dynamic_area_trend, expected)


def test_the_dynamic_part_of_an_event_has_an_interval_that_holds_the_truth(adjusted):
    truth = ncs.synthetic.nudged_pair(0, 0, **WORLD).dynamic.sel(time=adjusted.time)
    truth = truth.groupby("time.dayofyear") - truth.groupby("time.dayofyear").mean()
    held = []
    for year in range(2002, 2012):
        event = ncs.split_event(adjusted, *(days := (f"{year}-01-10", f"{year}-01-24")))
        low, high = event.dynamic_range.transpose("bound", ...)
        value = truth.sel(time=slice(*days)).mean("time")
        held.append(((low < value) & (value < high)).mean())
    assert 0.9 < np.mean(held) < 0.99
    season = ncs.split_event(adjusted, 2005)
    assert_allclose(season.dynamic_area_mean, adjusted.dynamic_area_mean.sel(year=2005))
    with pytest.raises(ncs.InputError, match="one season"):
        ncs.split_event(adjusted, "2005-02", "2005-12")
    with pytest.raises(ncs.InputError, match="no step in 2005-03-10"):
        ncs.split_event(adjusted, "2005-02-20", "2005-03-10")
    with pytest.raises(ncs.InputError, match="own temperature"):
        ncs.split_event(adjusted.assign_coords(method_name="dea"), 2005)


def test_a_users_run_is_scored_against_its_twin_beside_the_baseline(adjusted, tmp_path):
    pair = ncs.synthetic.nudged_pair(0, 0, **WORLD)
    twin = (
        pair.dynamic.rename(lat="latitude")[:, ::-1]
        .to_dataset()
        .assign(land=pair.land.rename(lat="latitude"))
    )
    twin.to_netcdf(tmp_path / "twin.nc")
    options = {"season": "DJF", "options": {"penalty": 100.0}, "show": False}
    scores = ncs.score_adjustment("ridge", forced=pair.forced, twin=tmp_path / "twin.nc", **options)
    assert list(scores.method_name) == ["ridge", "baseline"]
    result = ncs.with_truth(adjusted, pair)
    expected = xr.corr(result.dynamic_trend.where(pair.land), result.true_dynamic_trend)
    assert_allclose(scores.correlation[0, 0], expected)
    assert "ridge" in ncs.report.plot_truth(result).axes[1].get_title("left")
    assert f"R² {scores.r2[0, 0]:.2f}" in ncs.report.plot_density(result).axes[0].get_title("left")
    with pytest.raises(ncs.InputError, match="twin lacks"):
        ncs.with_truth(adjusted, pair.twin[:1000])


def test_the_papers_recipe_is_a_plain_fit_on_annual_gmst(run):
    result = ncs.adjust(*run, annual_gmst=True, in_sample=True, height_warming=0, **OPTIONS)
    heights = run.circulation.astype(float).sel(time=result.time)
    heights = heights.groupby("time.dayofyear") - heights.groupby("time.dayofyear").mean()
    x = (heights / heights.std("time")).values[:, 1:4, 2:5].reshape(len(heights), -1)
    free = np.column_stack([np.ones(len(x)), run.gmst[result.season_year.values]])
    fit = ncs.core.ridge(x, result.anomaly.values[:, 2, 3], 100.0, unpenalized=free)
    assert_allclose(result.dynamic[:, 2, 3], x @ fit.coefficients, 0, 1e-8)


@pytest.mark.slow
def test_masks_in_any_convention_and_selections_in_tables_and_figures(adjusted, tmp_path):
    pair = ncs.synthetic.nudged_pair(0, 0, **WORLD)
    percent = (20 + 60 * pair.land).assign_coords(lon=(pair.land.lon + 180) % 360 - 180)
    xr.testing.assert_allclose(*(ncs.area_trends(adjusted, x) for x in (pair.land, percent)))
    with pytest.raises(ncs.InputError, match="must hold all places"):
        ncs.area_trends(adjusted, pair.land[1:])
    cell = ncs.with_truth(adjusted, pair).isel(lat=2, lon=3)
    found = ncs.area_trends(cell)
    assert_allclose(found.area_sensitivity, cell.sensitivity)
    assert_allclose(found.true_dynamic_area_mean, cell.true_dynamic_mean)
    assert len(ncs.report.plot_trends(cell).axes) == 4
    ncs.report.write_tables(cell, tmp_path / "tables.xlsx")
    overall = pd.read_excel(tmp_path / "tables.xlsx", "overall")
    assert_allclose(overall["dynamic_area_trend"], cell.dynamic_trend)
    for cut in (adjusted.sel(year=slice(2005, None)), adjusted.isel(time=slice(30, None))):
        with pytest.raises(ncs.InputError, match="Times were selected"):
            ncs.report.summary(cut)
    for twin in (
        pair.twin.drop_isel(time=400),
        pair.twin.where(pair.twin.time != pair.twin.time[400]),
    ):
        with pytest.raises(ncs.InputError, match="lacks values in 2002-02"):
            ncs.with_truth(adjusted, twin)


def test_one_station_of_a_result_is_drawn(at_stations):
    assert len(ncs.report.plot_trends(at_stations.isel(station=1)).axes) == 4


@pytest.mark.parametrize("stamp", ["{}", "{}-01-15", "{}-12-31", "december"])
def test_a_winters_covariate_under_any_of_its_dates(stamp):
    years, date = (
        np.array([2002, 2002, 2003, 2003]),
        32 * (12 * np.array([2001, 2002, 2002, 2003]) + [11, 0, 11, 0]),
    )
    labels = [
        f"{x - 1}-12-01" if stamp == "december" else stamp.format(x) for x in range(2001, 2005)
    ]
    found = at_steps({"enso": pd.Series([1.0, 2, 3, 4], labels)}, date, years)
    assert list(found["enso"]) == [2, 2, 3, 3]


def test_each_members_gmst_and_named_levels_are_told_apart(run, tmp_path):
    fields = [xr.concat([x[:90], x[:90]], pd.Index([1, 2], name="member")) for x in run[:2]]
    table = pd.DataFrame({"1": run.gmst, "2": run.gmst + 1, "gmst": run.gmst + 2})
    table.to_csv(tmp_path / "gmst.csv")
    found = Opener().members(
        fields[0], {"z500": fields[1], "z850": fields[1][:, 1:]}, tmp_path / "gmst.csv"
    )
    assert_allclose(found[2].gmst.yearly, run.gmst + 1)
    assert [field.label for field in found[1].fields] == ["z500", "z850"]
    with pytest.raises(ncs.InputError, match="but not for 2"):
        Opener().members(*fields, table[["1"]])
    levels = [run.circulation[:90].assign_coords(plev=x) for x in (50000, 85000)]
    assert len(Opener().members(run.temperature[:90], levels, run.gmst)[None].fields) == 2


def test_millimetres_in_headers_are_rain_and_its_anomalies_have_no_percent(run, stations):
    rain = np.exp(stations.to_pandas() / 10 - 28).add_suffix(" (mm)")
    places = stations.station.to_dataframe()[["lat", "lon"]]
    raw, anomalies = (
        ncs.adjust(x, *run[1:], stations=places, **OPTIONS)
        for x in (rain, rain - 0.9 * rain.mean())
    )
    assert "dynamic_trend_percent" in raw and "dynamic_trend_percent" not in anomalies


def test_a_station_is_known_under_other_spellings_or_by_its_position():
    rows = {"date": ["2000-01-01", "2000-01-02"], "lat": 46.0, "lon": 11.0, "tmax": [1.0, 2.0]}
    for table in (rows | {"station": ["Malé", "MALE\u0301."]}, rows):
        found = read_stations(pd.DataFrame(table), None, None)
        assert found.tmax.values.tolist() == [[1], [2]]
        assert found.lat.item() == 46
