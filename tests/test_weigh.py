"""Weightings as users call them: mixed diagnostics, series and maps, own rules and bad input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import netcs_jax as ncs
from tests.test_command_line import netcs

WORLD = ncs.synthetic.distance_ensemble(tie=0.9)


def nearest(models):
    return np.exp(-(models.distance.sel(diagnostic="tied") ** 2))


def test_the_headline_says_whether_there_is_skill():
    skilful, idle = (
        ncs.report.summary(ncs.weigh(WORLD.distances, WORLD.targets, **options)).splitlines()[0]
        for options in ({"weighting": "learned"}, {"diagnostics": "idle_1"})
    )
    assert "its skill is" in skilful
    assert "unconstrained range: the evidence shows no skill" in idle


def test_a_table_gives_what_can_be_had_and_names_what_cannot():
    table = WORLD.distances[["tied"]].to_dataframe().rename(columns={"member_model": "model"})
    result, full = (
        ncs.weigh(x, WORLD.targets, diagnostics="tied") for x in (table, WORLD.distances)
    )
    xr.testing.assert_allclose(result.median_range, full.median_range)
    assert result.median_range[0, :2].notnull().all()
    assert result.skill.isnull().all()
    assert "no distances between members for tied" in result.notes
    assert "untested" in ncs.report.summary(result).splitlines()[0]
    with pytest.raises(ncs.InputError, match="needs the distances between members"):
        ncs.weigh(table, WORLD.targets, weighting="learned")


def test_two_references_give_the_range_of_each_alone_and_of_both():
    both = WORLD.distances.assign(
        tied_by_reference=xr.concat([WORLD.distances[x] for x in ("tied", "idle_1")], "reference")
    )
    both["tied"] = both.tied_by_reference.mean("reference")
    options = {"sigma": 0.5, "resamples": 200}
    found = ncs.weigh(both, WORLD.targets, diagnostics="tied", **options).median_range[0, 2]
    alone = [
        ncs.weigh(WORLD.distances, WORLD.targets, diagnostics=x, **options).estimate[0, 1, 1]
        for x in ("tied", "idle_1")
    ]
    alone.append(ncs.weigh(both, WORLD.targets, diagnostics="tied", **options).estimate[0, 1, 1])
    assert_allclose(found, [min(alone), max(alone)])
    for chosen in (0, [0]):
        with pytest.raises(ncs.InputError, match="tied is not the mean of tied_by_reference"):
            ncs.weigh(both.isel(reference=chosen), WORLD.targets, diagnostics="tied")


def test_a_reference_among_the_members_is_refused(world):
    members = {"Model": world.member("Pseudo-01"), "Copy": world.reference().astype("float32")}
    with pytest.raises(ncs.InputError, match="among the members: reference and Copy"):
        ncs.field_distances(members, world.reference(), period=world.years)


def test_weighing_again_keeps_the_notes_on_distances_and_reports_an_untested_target(tmp_path):
    told = {"format_version": 1, "workflow": "distances", "notes": "Gaps.", "synthetic": "Made up."}
    targets = WORLD.targets.assign(few=WORLD.targets["ECS"][:4])
    result = ncs.weigh(WORLD.distances.assign_attrs(told), targets, resamples=0)
    assert result.notes.splitlines()[:2] == ["Made up.", "Gaps."]
    assert result.skill.isnull().values.tolist() == [False, True]
    ncs.report.write_report(result, tmp_path / "report.html")
    ncs.report.write_tables(result, tmp_path / "tables.xlsx")
    sheet = pd.read_excel(tmp_path / "tables.xlsx", "targets")
    assert_allclose(sheet["skill"], result.skill)


def test_a_function_is_scored_like_the_built_in_rules(capsys):
    def by_name(models):
        return nearest(models).expand_dims("unused")[:, ::-1]

    rules = {"nearest": nearest, "by name": by_name, "equal": lambda m: np.ones(len(m.model))}
    rules["by place"] = lambda m: pd.Series(nearest(m).values).sort_values()
    rules["as other"] = lambda m: nearest(m).rename(model="other")[::-1]
    scores = ncs.score_weighting(rules, WORLD.distances, WORLD.targets).skill[:, 0, 0]
    assert "by name" in capsys.readouterr().out
    assert scores[0] == scores[1] == scores[3] == scores[4] > 0.2
    assert scores[2] == pytest.approx(0, abs=1e-12)
    with pytest.raises(ncs.InputError, match="must return 30 finite weights"):
        ncs.weigh(WORLD.distances, WORLD.targets, weighting=lambda m: -nearest(m))


def test_series_and_maps_are_weighed_point_by_point(tmp_path):
    ecs = WORLD.targets["ECS"].to_xarray()
    series = ecs * xr.DataArray([1.0, 2, 3], {"year": [2030, 2060, 2090]})
    field = ecs * xr.DataArray([[1, np.nan], [1, 4]], {"lat": [0, 60], "lon": [0, 10]})
    targets = {"ECS": ecs, "<b>/series": series[::-1], "map": field.transpose()}
    result = ncs.weigh(WORLD.distances, targets, weighting="climwip", resamples=10)
    assert_allclose(result.skill, result.skill[0].item())
    assert_allclose(result.target_value[2], 1.75 * ecs)
    assert_allclose(result["_b__series_estimate"][..., 2], 3 * result.estimate[0])
    assert_allclose(result.map_estimate.sel(map_lat=60, map_lon=10), 4 * result.estimate[0])
    ncs.save_result(result, tmp_path / "result.nc")
    ncs.report.write_report(ncs.open_result(tmp_path), tmp_path / "report.html")
    assert "<b>/series" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_fill_value_or_a_short_record_never_redefines_a_series():
    series = WORLD.targets["ECS"].to_xarray() * xr.DataArray(np.arange(1.0, 11), dims="year")
    outsider = series[:1].assign_coords(model=["unused"]).where(series.year < 2)
    spoiled = xr.concat([series, outsider], "model")
    spoiled[3, -1] = -999
    result, expected = (
        ncs.weigh(WORLD.distances, x, resamples=0) for x in (spoiled, series[:, :-1])
    )
    assert_allclose(result.estimate, expected.estimate)
    assert "1 points of target are left out" in result.notes
    spoiled[3, 2:] = np.nan
    with pytest.raises(ncs.InputError, match="AAB-2 has 2"):
        ncs.weigh(WORLD.distances, spoiled)


def test_cells_that_never_have_ice_count_in_a_climatology(world):
    ice = (80 + 0.1 * world.reference()).assign_attrs(units="%").rename("siconc")
    found = ncs.field_distances(
        {"none": ice.where(ice.lat < 0, 0)}, ice, "climatology", period=world.years
    )
    assert found.siconc_climatology > 50


def test_field_diagnostics_follow_their_definitions_and_mix_with_others(world, constrained):
    def warmest(field):
        return field.max()

    members, reference = world.members(), world.reference()
    kelvin = (reference.astype(float) + 273.15).assign_attrs(units="K")
    names = ("climatology", "anomaly", "variability", "trend")
    fields = ncs.field_distances(
        members, kelvin, {x: x for x in names} | {"warmest": warmest}, period=world.years
    )
    area = np.cos(np.deg2rad(reference.lat))

    def features(field):
        means = field.astype(float).groupby("time.year").mean()
        line = means.polyfit("year", 1).polyfit_coefficients
        level, rest = means.mean("year"), means - xr.polyval(means.year, line)
        return level, level - level.weighted(area).mean(), rest.std("year"), 10 * line[0]

    pairs = list(zip(features(members[3]), features(reference), strict=True))
    for name, (a, b) in zip(names, pairs, strict=True):
        assert_allclose(fields[name][3], np.sqrt(((a - b) ** 2).weighted(area).mean()), 1e-6)
    assert_allclose(fields.warmest[3], abs(members[3].max() - reference.max()), 1e-4)
    gap = pairs[3][0] - pairs[3][1]
    assert_allclose(constrained.mean_trend[3], abs(gap.weighted(area).mean()), 1e-6)
    assert_allclose(constrained.trend_pattern[3], gap.weighted(area).std(), 1e-6)

    own = world.targets.rename(columns={"ECS": "bias"})[["bias"]]
    sources = [constrained, fields.isel(member=slice(None, None, -1)), own]
    mixed = ncs.weigh(sources, world.targets, diagnostics=["wwd", "trend", "bias"], resamples=0)
    assert_allclose(mixed.distance[1], fields.trend.groupby("member_model").mean())
    assert_allclose(mixed.distance[2], own.bias)
    assert "between members for bias" in mixed.notes


def test_the_mean_trend_is_the_same_in_both_workflows_with_a_missing_month(world):
    members = [world.member("Pseudo-01").drop_isel(time=[3, 200]), world.member("Pseudo-02")]
    inputs, options = (members, world.reference()), {"period": world.years}
    fields = ncs.field_distances(*inputs, {"mean_trend": "mean_trend"}, **options)
    assert_allclose(
        fields.mean_trend, ncs.constrain(*inputs, resamples=0, **options).mean_trend, 1e-6
    )


def test_trends_before_and_after_adjustment_are_diagnostics():
    stored = ncs.open_result(Path(__file__).with_name("stored") / "adjust_format_1.nc")
    ridge = stored.sel(method_name="ridge")
    runs = {f"A_r{n}": ridge.assign(adjusted_trend=ridge.adjusted_trend + n) for n in (1, 2)}
    found = ncs.map_distances(runs, ridge)
    assert_allclose([found.anomaly_trend, found.adjusted_trend], [[0, 0], [1, 2]])
    assert found.member_model.values.tolist() == ["A", "A"]


def test_varied_distances_equal_those_of_a_run_with_that_delta(world, constrained):
    delta = 1.1 * constrained.delta.item()
    rerun = ncs.constrain(
        world.members(), world.reference(), period=world.years, delta=delta, resamples=0
    )
    varied = constrained.sel(variation=f"δ = {delta:.3f}")
    assert_allclose([varied.varied_wwd, varied.varied_d_ace], [rerun.wwd, rerun.d_ace])
    low, high = constrained.median_range.sel(varied=["delta", "nodes"]).transpose("bound", ...)
    median = constrained.estimate.sel(weighting="weighted", statistic="median")
    assert ((low <= median + 1e-12) & (median - 1e-12 <= high)).all()


def test_the_command_mixes_sources_and_reads_families(tmp_path, capsys):
    WORLD.distances.drop_vars("idle_1").to_netcdf(tmp_path / "a.nc")
    WORLD.distances[["idle_1", "pairwise_idle_1"]].to_netcdf(tmp_path / "b.nc")
    WORLD.targets.assign(Family=list("xyz") * 10).to_csv(tmp_path / "t.csv")
    files = tmp_path / "a.nc", tmp_path / "t.csv", "--also", tmp_path / "b.nc"
    options = "--weighting", "climwip", "--diagnostics", "tied=3", "idle_1", "--resamples", 10
    assert netcs("weigh", *files, *options, "--out", tmp_path) == 0
    assert "ClimWIP on tied 75 %, idle_1 25 %" in capsys.readouterr().out
    assert set(ncs.open_result(tmp_path).model_family.values) == set("XYZ")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weighting": "best"}, "one of netcs"),
        ({"diagnostics": ["tied", "nope"]}, "among tied"),
        ({"diagnostics": {"tied": -1}}, "positive shares"),
        ({"sigma_s": 1}, "for the weighting climwip"),
        ({"weighting": "learned", "sigma": 1}, "netcs or climwip"),
        ({"resamples": -1}, "resamples must lie"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ncs.InputError, match=cause):
        ncs.weigh(WORLD.distances, WORLD.targets, **options)
