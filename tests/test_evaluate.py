"""`evaluate`: streaming, calendars, grids, control runs, precipitation, refusals, command."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import netcs_jax as ncs
from netcs_jax import core, synthetic
from netcs_jax.cli.commands import main
from netcs_jax.data.archive import run
from netcs_jax.data.archive.ensemble import open_run
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import values_on
from netcs_jax.data.time.timeline import Timeline, season_months
from netcs_jax.workflows.evaluation import streaming

evaluate = partial(ncs.evaluate, components=10, rotated=10, tau_max=4)


@pytest.fixture(scope="module")
def member(families):
    return families.member("Family1-A")


def test_blocks_of_time_give_the_anomalies_of_the_whole_field(member, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_VALUES", 192 * 500)
    monkeypatch.setattr(run, "BLOCK_VALUES", 192 * 333)
    field = member.drop_isel(time=range(700, 1400)).copy()
    field[2000:2100, 0, 0], field[:, 1, 1], field[3000] = np.nan, 0, np.nan
    opened = open_run(field)
    streamed = np.concatenate(
        list(streaming.anomaly_blocks(streaming.Record("", opened, (2003, 2014)), opened.grid, 3))
    )

    whole = ncs.anomalies(field, detrend=True, standardize=True).reindex(time=member.time)
    whole[:, 0, 0] = np.nan
    expected = core.block_means(
        (whole * np.sqrt(np.cos(np.deg2rad(whole.lat)))).values.reshape(-1, 192), 3
    )
    assert np.isnan(expected[:, 25]).all()
    assert_allclose(streamed[: len(expected)], expected, atol=1e-9)
    assert np.isnan(streamed[len(expected) :]).all()


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "all_leap", "julian"])
def test_daily_anomalies_lose_their_cycle_in_mean_and_variance_on_any_calendar(families, calendar):
    field = synthetic.mode_field(families.world, years=(1985, 2014), calendar=calendar).field[
        :, -1:, :4
    ]
    days = ncs.anomalies(field, detrend=False, standardize=True)
    by_date = days.groupby(100 * days.time.dt.month + days.time.dt.day)
    unshared = [228, 229]
    for statistic, expected in ((by_date.mean(), 0), (by_date.std(), 1)):
        assert_allclose(
            statistic.drop_sel({statistic.dims[0]: unshared}, errors="ignore"), expected, atol=1e-9
        )


def test_a_short_record_pools_neighbouring_days(member):
    assert Timeline.of(member.time.values).smoothing(member.sizes["time"]) == 31
    days = ncs.anomalies(member, detrend=True, standardize=True)
    assert days.groupby("time.dayofyear").mean().std() > 0.2
    assert_allclose(days.groupby("time.season").std(...), 1, atol=0.03)


def test_seasons_by_their_initials():
    assert season_months(["djf", "JJAS", "annual"]) == {
        "DJF": [11, 0, 1],
        "JJAS": [5, 6, 7, 8],
        "all": list(range(12)),
    }
    for name in ("J", "winter", ""):
        with pytest.raises(ncs.InputError, match="initials"):
            season_months(name)


def test_fine_grids_are_coarsened_by_area_means_over_valid_cells():
    fine, coarse = Grid((50.0, 70.0), (0.0, 90.0, 180.0, 270.0)), Grid((20.0, 60.0), (45.0, 225.0))
    south, north = np.diff(np.sin(np.deg2rad([40, 60, 80])))
    means = values_on(np.array([1, 3, np.nan, np.nan, 5, np.nan, 7, 9]), fine, coarse)
    assert_allclose(means, [np.nan, np.nan, (4 * south + 5 * north) / (2 * south + north), np.nan])


def test_layout_resolution_and_units_do_not_matter(families, evaluated, member):
    fine = member.isel(lat=np.arange(8).repeat(2), lon=np.arange(24).repeat(2))
    fine = fine.assign_coords(
        lon=fine.lon + np.tile([-3.75, 3.75], 24), lat=fine.lat + np.tile([-3.75, 3.75], 8)
    )
    awkward = (fine / 100).isel(lat=slice(None, None, -1)).transpose("lon", "lat", "time")
    result = evaluate([awkward], families.reference())
    assert_allclose(result.causal_value[0], evaluated.causal_value[0], atol=1e-4)
    assert_allclose(result.f1, evaluated.f1[:1])


def test_pairwise_f1_takes_other_as_the_reference(evaluated):
    def graph(member, season):
        one = evaluated.isel(member=member, season=season)
        marks = np.where(one.causal_link, "-->", "")
        return ncs.from_tigramite(
            {"graph": marks, "val_matrix": one.causal_value.values, "p_matrix": one.causal_p.values}
        )

    matrix = evaluated.pairwise_f1.values
    row, column = np.unravel_index(np.argmax(matrix - matrix.T), matrix.shape)
    assert matrix[row, column] > matrix[column, row]
    scores = [core.f1_score(graph(row, season), graph(column, season)).f1 for season in range(4)]
    assert matrix[row, column] == pytest.approx(np.mean(scores))


def test_control_runs_are_cut_into_equal_segments_and_need_no_reference(families):
    def control(model, years, calendar):
        return synthetic.mode_field(
            families.processes[model], years=years, calendar=calendar, seed=years[0]
        ).field

    runs = {
        "A": control("Family1-A", (1, 27), "noleap"),
        "B": control("Family4-A", (501, 524), "360_day"),
    }
    with pytest.raises(ncs.InputError, match="share no whole year"):
        evaluate(runs)
    result = evaluate(runs, segment_years=12)
    assert result.member.values.tolist() == [
        "A_0001-0012",
        "A_0013-0024",
        "B_0501-0512",
        "B_0513-0524",
    ]
    assert result.nearest_is_sibling.all()
    assert "f1" not in result
    assert "within models" in ncs.report.summary(result)


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda f: f.resample(time="MS").mean(), {}, "culprit.*time step is monthly"),
        (lambda f: f[::5], {}, "culprit.*neither one day nor one month"),
        (lambda f: f.isel(time=[5, *range(len(f))]), {}, "culprit.*repeated dates"),
        (lambda f: f.drop_isel(time=range(700, 1400)), {}, "culprit.*unequal length"),
        (lambda f: f.where(f.time.dt.year != 2008), {}, "culprit.*unequal length"),
        (lambda f: f[365:], {"period": (2003, 2014)}, "culprit.*does not cover"),
        (lambda f: f.rename("tas"), {}, "different variables"),
        (lambda f: f.where(f.time != f.time[1100], 0), {}, "culprit.*impossible values"),
        (lambda f: f * np.nan, {}, "culprit.*all of its values are missing"),
        (lambda f: f.where(f.lon > 90), {}, "culprit.*lacks most of component"),
        (lambda f: f, {"seasons": "F", "period": (2003, 2006)}, "too few samples in season F"),
        (lambda f: f, {"components": 500, "rotated": None}, "more than the data's rank"),
        (lambda f: f, {"components": [0, 0]}, "distinct indices"),
        (lambda f: f, {"rule": "strict"}, "rule must be"),
    ],
)
def test_bad_input(families, member, spoil, options, cause):
    with pytest.raises(ncs.InputError, match=cause):
        evaluate({"culprit": spoil(member)}, families.reference(), **options)


@pytest.mark.parametrize("fill", [np.nan, -999])
def test_a_partly_missing_day_is_a_gap_and_costs_no_cells(families, member, fill):
    holed = families.reference().copy()
    holed[1100, :4] = fill
    found, expected = (
        evaluate([member], field, seasons="DJF") for field in (holed, holed.drop_isel(time=1100))
    )
    assert found.valid.all()
    assert_allclose(found.reference_value, expected.reference_value, atol=1e-6)


def test_families_with_one_member_a_model():
    names, pair = list("abcdef"), np.arange(6) // 2
    matrix = np.where(pair[:, None] == pair, 0.6, 0.35)
    coords = {"member": names, "other": names, "member_model": ("member", names)}
    family = ncs.fingerprints(xr.DataArray(matrix, coords, ("member", "other"))).family.values
    assert_array_equal(family[:, None] == family, pair[:, None] == pair)


def test_precipitation_with_absent_days_several_fields_or_mixed_scenarios(families):
    field, before, after = families.precipitation("Family2-B"), *families.change
    monthly = field * (1 + field.time.dt.month % 4)
    daily = monthly.reindex(time=xr.date_range("2003", "2034-12-31"), method="ffill").assign_attrs(
        field.attrs
    )
    gappy = daily.sel(
        time=(daily.time.dt.day < 11) | (daily.time.dt.month > 2) | (daily.time.dt.year < 2015)
    )
    change = partial(ncs.precipitation_change, land=families.land, before=before, after=after)
    assert_allclose(change(gappy), change(daily))
    with pytest.raises(ncs.InputError, match="different scenarios"):
        change({name: field.assign_attrs(experiment_id=name) for name in ("ssp126", "ssp585")})
    gauges = xr.Dataset({"pre": field, "stn": field * 0})
    assert ncs.precipitation_skill(field, gauges, period=before)[0, 0] == pytest.approx(1)


def test_the_reference_among_the_members(families):
    with pytest.raises(ncs.InputError, match="reference is among the members"):
        evaluate({"A": families.reference()}, families.reference())


def test_precipitation_in_any_units(families):
    field, before, after = families.precipitation("Family2-B"), *families.change
    monthly = field * 86400 * field.time.dt.days_in_month
    runs = {
        "a": field,
        "b": monthly.assign_attrs(units="mm/month"),
        "c": (86.4 * field).assign_attrs(units="m day-1"),
    }
    change = ncs.precipitation_change(runs, families.land, before=before, after=after)
    assert_allclose(change, families.models["pr_change"]["Family2-B"])
    wetter_sea = field.where(families.land > 0, field * field.time.dt.year)
    assert_allclose(
        ncs.precipitation_change(wetter_sea, families.land / 100, before=before, after=after),
        change[0],
    )

    boxes = {"across Greenwich": (-60, 60, -40, 40), "elsewhere": (-60, 60, 100, 200)}
    wrong_there = field.where(abs(field.lon - 180) < 135, field[:, ::-1].values)
    skill = ncs.precipitation_skill(wrong_there, runs["b"], period=before, regions=boxes)
    assert skill[0, 0] < 0.5 and skill[0, 1] == pytest.approx(1)
    with pytest.raises(ncs.InputError, match="units 'mm' are no rate"):
        ncs.precipitation_skill(field.assign_attrs(units="mm"), field, period=before)


def test_the_command_and_its_report(families, evaluated, tmp_path, capsys):
    files = families.write(tmp_path)
    options = {
        "reference": files["references"],
        "precipitation": tmp_path / "pr",
        "land": files["land"],
    }
    options |= {"precipitation-reference": files["precipitation_reference"], "out": tmp_path}
    options |= {"components": 10, "rotated": 10, "tau-max": 4}
    words = [f"--{name}={value}" for name, value in options.items()]
    assert (
        main(
            ["evaluate", str(tmp_path / "psl"), *words, "--change", "2003", "2014", "2015", "2034"]
        )
        == 0
    )
    assert "Family: Family1-A, Family1-B, Family1-C." in capsys.readouterr().out
    assert_array_equal(ncs.open_result(tmp_path).pairwise_f1, evaluated.pairwise_f1)
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 10 + 3 * 4


def test_an_evaluation_stored_in_format_1_still_opens_and_draws(tmp_path):
    stored = ncs.open_result(Path(__file__).with_name("stored") / "evaluate_format_1.nc")
    ncs.report.write_report(stored, tmp_path / "report.html")
    xr.testing.assert_allclose(stored.f1, stored.f1_by_season.mean(("reference", "season")))
