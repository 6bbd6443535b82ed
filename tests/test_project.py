"""`project` as users call it: series, tables and archives, own predictors, and bad input."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import netcs_jax as ncs
from tests.test_command_line import netcs

WORLD = ncs.synthetic.warming_ensemble(12, 1)
RUNS, SEEN = WORLD.runs, WORLD.observations
LONG = RUNS.to_dataframe().reset_index("year")


@pytest.fixture(scope="module")
def projected():
    return ncs.project(RUNS, SEEN, WORLD.targets)


def split_at_2015():
    past = RUNS[:12].where(RUNS.year < 2015).assign_coords(scenario=("run", ["Historical"] * 12))
    return [past, RUNS.sel(year=slice(2015, None))]


def monthly(series):
    time = xr.date_range("1850", periods=12 * series.sizes["year"], freq="MS")
    values = series.sel(year=xr.DataArray(time.year, {"time": time})).drop_vars("year")
    return (values + np.cos(np.pi * values.time.dt.month / 6)).assign_attrs(units="degC")


FORMS = {
    "reversed, in kelvin": lambda: (RUNS[::-1, ::-1].T + 287).assign_attrs(units="K"),
    "a long table": lambda: LONG.rename(columns={"scenario": "Experiment"}),
    "a wide table": lambda: LONG.pivot(index=["model", "member", "scenario"], columns="year")[
        "tas"
    ],
    "axes of their own": lambda: RUNS.set_index(run=["model", "member", "scenario"]).unstack(),
    "history apart": split_at_2015,
    "monthly": lambda: monthly(RUNS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_runs_gives_one_answer(form, projected):
    found = ncs.project(FORMS[form](), SEEN, WORLD.targets)
    for name in ("best_estimate", "best_skill", "best_series"):
        xr.testing.assert_allclose(found[name], projected[name], atol=1e-9)


def test_the_numbers_follow_their_definitions(projected):
    runs = RUNS[12:].swap_dims(run="model").sortby("model")
    change = runs.sel(year=slice(2081, 2100)).mean("year") - runs.loc[:, 1995:2014].mean("year")
    one = projected.sel(target="ssp585")
    assert_allclose(one.target_value, change)
    slopes = 10 * SEEN.loc[:, 1981:].polyfit("year", 1).polyfit_coefficients[0]
    assert_allclose(
        [one.predictor_observed[0], one.predictor_error[0]], [slopes.mean(), slopes.std(ddof=1)]
    )
    assert_allclose(one.best_series.loc["mean", 2081:].mean(), one.best_estimate[0])


def test_a_repeated_history_counts_once_and_a_short_end_is_carried_on(projected):
    again = RUNS[:6].assign_coords(scenario=("run", ["ssp370"] * 6))
    found = ncs.project([RUNS, again], SEEN, WORLD.targets)
    assert_allclose(
        found.best_estimate.sel(target="ECS"), projected.best_estimate.sel(target="ECS")
    )
    short = RUNS.where((RUNS.year < 2100) | (RUNS.model != "Family1-A"))
    found = ncs.project(short.where((RUNS.year < 2090) | (RUNS.run != 23)), SEEN)
    assert_allclose(found.target_value[:, 0], projected.target_value[:2, 0], atol=0.01)
    assert "These runs of ssp585 lack years of 1995–2014 or 2081–2100" in found.notes


def test_neither_one_long_run_nor_many_short_ones_move_the_ends(projected):
    long = (
        RUNS[0].reindex(year=range(1850, 2301), method="ffill").assign_coords(scenario="SSP2-4.5")
    )
    past = RUNS.loc[:, :2014].assign_coords(
        scenario="historical", model=("run", [f"Old{x}" for x in range(24)])
    )
    found = ncs.project([long, RUNS[1:].loc[:, :2099], past], SEEN, WORLD.targets)
    assert found.until == 2024
    assert_allclose(found.best_estimate, projected.best_estimate, atol=0.02)


def test_a_constant_target_has_no_skill_and_an_unobserved_baseline_no_series():
    table = WORLD.targets.assign(ECS=3.1)
    found = ncs.project(RUNS, SEEN.loc[:, 1979:], table, baseline=(1951, 1980))
    assert found.best_skill.sel(target="ECS") == 0
    assert_allclose(found.best_estimate.sel(target="ECS"), 3.1)
    assert "observed_series" not in found


def test_every_kind_of_observational_error_widens_the_range():
    mean, years = SEEN.mean("realization"), np.arange(1981, 2025)
    exact = ncs.project(RUNS, mean.to_series())
    stated = ncs.project(RUNS, mean, error=0.5)
    assert_allclose(stated.predictor_error[0], 5 / np.sqrt(np.sum((years - years.mean()) ** 2)))
    stored = ncs.project(RUNS, xr.Dataset({"tas": mean, "coverage_sd": 0.5 + 0 * mean}))
    assert_allclose(stored.best_estimate, stated.best_estimate)
    table = ncs.project(RUNS, pd.DataFrame({"gmst": mean.to_series(), "coverage_sd": 0.5}))
    assert_allclose(table.best_estimate, stated.best_estimate)
    several = ncs.project(RUNS, [mean + x * (mean.year - 2000) for x in (-0.004, 0.004)])
    assert_allclose(several.predictor_error, [0.04 * np.sqrt(2)] * 2)
    for wider in (stated, several):
        assert np.ptp(wider.regression_estimate[1].values) > np.ptp(
            exact.regression_estimate[1].values
        )


def test_an_observation_beyond_the_models_is_named(projected):
    found = ncs.project(RUNS, (SEEN + 0.04 * (SEEN.year - 2000)).rename("tas"), WORLD.targets)
    assert "observed trend lies outside the models' range" in ncs.report.summary(found)
    assert np.ptp(found.regression_estimate[1].values) > 2 * np.ptp(
        projected.regression_estimate[1].values
    )


@pytest.mark.slow
def test_an_archive_of_fields_gives_the_warming_of_an_area(tmp_path, projected):
    grid = {"lat": [-60.0, -20, 20, 60], "lon": np.arange(0.0, 360, 60)}
    pattern = (
        1
        + 0.5 * np.sign(xr.DataArray(np.zeros((4, 6)), grid).lat)
        + xr.DataArray(np.zeros((4, 6)), grid)
    )
    for run in monthly(RUNS).sel(time=slice("1970", None)):
        parts = {"historical": slice("2014"), run.scenario.item(): slice("2015", None)}
        for name, years in parts.items():
            field = (run.sel(time=years).reset_coords(drop=True) * pattern).rename("tas")
            field.to_netcdf(tmp_path / f"tas_Amon_{run.model.item()}_{name}_r1i1p1f1_gn.nc")
    found = ncs.project(tmp_path, SEEN, WORLD.targets, area=(0, 90, -180, 180))
    assert_allclose(found.best_estimate, projected.best_estimate * np.c_[[1.5, 1.5, 1, 1]], 1e-6)
    mean = SEEN.mean("realization")
    southern = (monthly(mean) * pattern).where(pattern.lat < 0).rename("tas")
    masked, whole = (
        ncs.project(tmp_path, x, select={"experiment": "ssp585"}) for x in (southern, mean)
    )
    assert_allclose(2 * masked.predictor_value, whole.predictor_value, 1e-6)
    assert_allclose(masked.best_estimate, whole.best_estimate, 1e-6)


@pytest.mark.slow
def test_own_predictors_and_a_map_as_target(projected, tmp_path):
    ecs = WORLD.targets["ECS"]
    own = pd.concat(
        [ecs + 0.1 * np.cos(range(12)), pd.Series({"observed": 3, "observed error": 0.1})]
    )
    field = ecs.to_xarray() * xr.DataArray([[1, np.nan], [1, 4]], {"lat": [0, 60], "lon": [0, 10]})
    found = ncs.project(
        RUNS, SEEN, {"ECS": ecs.to_xarray(), "map": field}, predictors=own.rename("psi")
    )
    one = found.sel(target="ECS")
    assert abs(one.best_estimate[0] - 3) < 0.15
    assert one.added_skill_range[0] > 0
    assert_allclose(found.map_best_estimate[:, 1, 1], 4 * one.best_estimate, 1e-6)
    ncs.report.write_report(found, tmp_path / "report.html")


@pytest.mark.slow
def test_the_command_writes_what_python_gives(tmp_path, capsys, projected):
    LONG.to_csv(tmp_path / "runs.csv", sep=";", index=False)
    SEEN.to_netcdf(tmp_path / "seen.nc")
    WORLD.targets.to_csv(tmp_path / "targets.csv")
    files = (tmp_path / name for name in ("runs.csv", "seen.nc", "targets.csv"))
    assert netcs("project", *files, "--out", tmp_path / "out") == 0
    assert capsys.readouterr().out.startswith("ssp245, 2081–2100 less 1995–2014: ")
    assert_allclose(ncs.open_result(tmp_path / "out").best_estimate, projected.best_estimate)
    assert netcs("report", tmp_path / "out", "--tables", "--overwrite") == 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"runs": [RUNS, RUNS[:1]]}, "given twice: Family1-A r1i1p1f1 ssp245"),
        ({"runs": RUNS.drop_vars("model")}, "which model"),
        ({"runs": RUNS.expand_dims(region=["a", "b"])}, "several series along"),
        ({"runs": LONG.assign(tas=LONG.tas + 287 * (LONG.year > 2014))}, "jumps from"),
        ({"observations": SEEN.assign_attrs(units="mm")}, "differ in their units"),
        ({"observations": SEEN.loc[:, 1990:]}, "lack 1981"),
        ({"observations": SEEN.where(SEEN.year != 2022, -9.99)}, "impossible"),
        ({"observations": 100 * SEEN.drop_attrs()}, "impossible"),
        ({"runs": RUNS.where(RUNS.year < 2015, RUNS - 2)}, "another baseline"),
        ({"until": 2030}, "no year past 2024"),
        ({"period": (2181, 2200)}, "nothing to project"),
        ({"period": (2100, 2081)}, "run forward"),
        ({"area": (0, 90, 0, 360)}, "for fields"),
        ({"error": -1}, "standard deviation"),
    ],
)
def test_bad_input_names_its_cause(changes, cause):
    with pytest.raises(ncs.InputError, match=cause):
        ncs.project(**{"runs": RUNS, "observations": SEEN} | changes)
