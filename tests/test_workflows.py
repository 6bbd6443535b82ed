"""`find_regions`, `constrain` and `score`: their options and their refusals."""

from functools import partial

import jax
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.stats import wasserstein_distance

import netcs_jax as ncs
from netcs_jax.data.archive import run


@pytest.fixture(scope="module")
def constrain(world):
    return partial(ncs.constrain, period=world.years)


@pytest.fixture(scope="module")
def member(world):
    return world.member("Pseudo-01")


def test_the_shell_computes_in_float64_and_returns_numpy(world, constrain, constrained, member):
    with jax.enable_x64(False):
        result = constrain([member], world.reference())
        assert not jax.config.jax_enable_x64
    assert_allclose(result.wwd, constrained.wwd[0], rtol=1e-12)
    assert all(type(array.data) is np.ndarray for array in result.data_vars.values())


def test_distances_are_averaged_over_references(world, constrain, constrained, member):
    other = world.member("Pseudo-05").drop_attrs(deep=False).rename("sst")
    result = constrain([member], {"first": world.reference(), "second": other}, variable="tos")
    assert result.reference.values.tolist() == ["first", "second"]
    assert_allclose(result.wwd_by_reference[0, 0], constrained.wwd[0])
    assert abs(result.d_ace_by_reference.diff("reference")) > 1e-3
    for name in ("wwd", "d_ace"):
        assert_allclose(result[name], result[f"{name}_by_reference"].mean())


def test_own_regions_and_nodes_keep_their_labels(world, constrain, constrained, member):
    names = ["ENSO", "North", "South", "Indian"]
    mask = (
        world.mask.assign_coords(region=names)
        .isel(lat=slice(None, None, -1))
        .transpose(..., "region")
    )
    result = constrain([member], world.reference(), regions=mask, nodes=names[::-1])
    assert (result.region.values.tolist(), result.node.values.tolist()) == (names, names[::-1])
    assert_allclose([result.wwd, result.d_ace], [constrained.wwd[:1], constrained.d_ace[:1]])
    with pytest.raises(ncs.InputError, match="Node Arctic is not one of"):
        constrain([member], world.reference(), regions=mask, nodes=["ENSO", "Arctic"])


def test_another_grid_equals_interpolating_first(world, constrain, member):
    native = member.interp(lat=np.arange(-56.0, 57, 4), lon=np.arange(1.0, 354, 4))
    native = native.reindex(lon=np.arange(1.0, 360, 4))
    direct = constrain([native], world.reference())
    first = constrain([native.interp_like(member.drop_vars("time"))], world.reference())
    assert_allclose([direct.wwd, direct.d_ace], [first.wwd, first.d_ace], rtol=1e-6)


@pytest.mark.parametrize("hide", ["always", "late", "as zeros"])
def test_hidden_cells_are_scaled_for_and_never_count_as_zero(
    world, constrain, constrained, member, hide, monkeypatch
):
    monkeypatch.setattr(run, "BLOCK_VALUES", 120 * 20 * 60)
    hidden = constrained["mask"][0] & (member.lon % 18 == 0)
    gone = hidden & (member.time == member.time[-1]) if hide == "late" else hidden
    result = constrain(
        [member.where(~gone, 0 if hide == "as zeros" else np.nan)], world.reference()
    )
    area = constrained["mask"][0] * np.cos(np.deg2rad(member.lat))
    share = float(area.where(~hidden).sum() / area.sum())
    expected = (ncs.anomalies(member, detrend=True) * area).where(~hidden).sum(
        ("lat", "lon")
    ) / share
    assert 0.5 < share < 0.8
    assert_allclose(result.member_coverage[0], [share, 1, 1, 1])
    assert_allclose(result.member_signal[0, :, 0], expected, atol=1e-9)


def test_a_saved_result_scores_one_more_model(world, constrain, constrained, tmp_path):
    members = world.members()
    ncs.save_result(
        constrain(members[2:], world.reference(), world.targets), tmp_path / "result.nc"
    )
    extended = ncs.score(members[:2], tmp_path)
    xr.testing.assert_allclose(extended, constrained, rtol=1e-12)
    with pytest.raises(ncs.InputError, match="in the result already"):
        ncs.score(members[-1], tmp_path)
    revised = ncs.score(members[:2], tmp_path, {"ecs": {"pseudo-01": 7.0}})
    assert_allclose(revised.target_value.sel(target="ECS"), [7, *world.targets["ECS"][1:]])


def test_a_few_missing_months_are_left_out_and_noted(world, constrain, constrained, member):
    gone = member.time.isin(member.time[[0, 7, 19, 31, 200]])
    forms = {
        "absent": member[~gone],
        "empty": member.where(~gone),
        "zero": member.where(~gone, 0 * member),
    }
    other, reference = world.member("Pseudo-02"), world.reference().drop_isel(time=[50, 51])
    first, *others = (constrain({"a": x, "b": other}, reference) for x in forms.values())
    for result in others:
        xr.testing.assert_allclose(result, first)
    assert "Missing months are left out of a (5), " in first.notes
    assert_allclose(first.strength, constrained.strength, rtol=0.05)
    # Least squares with a mean for each calendar month; here the seasonal cycle is no trend.
    cell = member[~gone].sel(lat=3, lon=180)
    design = np.c_[cell.time.dt.year / 10, np.eye(12)[cell.time.dt.month - 1]]
    assert_allclose(
        first.member_trend[0].sel(lat=3, lon=180), np.linalg.lstsq(design, cell)[0][0], rtol=1e-6
    )
    pair = [
        wasserstein_distance(*(x.dropna("time") for x in first.member_signal[..., at]))
        for at in range(4)
    ]
    expected = np.average(pair, weights=first.strength)
    assert_allclose(first.pairwise_wwd, [[0, expected], [expected, 0]], atol=1e-12)


def in_every_region(field, world, series):
    return field.where(~world.mask.any("region"), series)


FAULTS = {
    "does not cover the period 1995–2014": lambda f, w: f[12:],
    "missing months: 1995-06, .* over 5%": lambda f, w: f.drop_isel(time=range(5, 18)),
    "missing months: 1996-01": lambda f, w: f.where(~f.time.dt.year.isin([1996, 1997])),
    "repeated months: 1995-06": lambda f, w: f.isel(time=[5, *range(240)]),
    "daily": lambda f, w: f[:3].resample(time="D").ffill(),
    "all of its values are missing": lambda f, w: f * np.nan,
    "every cell is constant": lambda f, w: f * 0,
    "signal in region 0 is constant": lambda f, w: in_every_region(f, w, f.time.dt.month / 7),
    "collinear": lambda f, w: in_every_region(f, w, f.sel(lat=3, lon=180, drop=True)),
    "lacks most of region": lambda f, w: f.where(abs(f.lon - 190) > 30),
    "units are degF": lambda f, w: f.assign_attrs(units="degF"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_member_is_named_with_its_cause(world, constrain, member, cause):
    bad = FAULTS[cause](world.member("Pseudo-02"), world)
    with pytest.raises(ncs.InputError, match=f"^culprit .*{cause}"):
        constrain({"fine": member, "culprit": bad}, world.reference())


def test_runs_must_be_distinct(world, constrain, member):
    reference = world.reference()
    with pytest.raises(ncs.InputError, match="Pseudo-01_r1i1p1f1 is given twice"):
        constrain([member, member], reference)
    with pytest.raises(ncs.InputError, match=r"same member is given twice: a .* and b "):
        constrain({"a": member, "b": member + np.float32(273.15)}, reference)
    with pytest.raises(ncs.InputError, match=r"reference is among the members: .* and b "):
        constrain({"a": member, "b": reference}, reference)
    for step in (50, 60):
        with pytest.raises(ncs.InputError, match="reference is among the members"):
            constrain({"a": member, "b": reference.drop_isel(time=step)}, reference)
    with pytest.raises(ncs.InputError, match="Region 12 is not one of"):
        constrain([member], reference, drop_regions="12")
    with pytest.raises(ncs.InputError, match="same reference is given twice"):
        constrain([member], [reference, reference])


def test_too_few_samples_or_models(world, constrain, member):
    with pytest.raises(ncs.InputError, match="too few samples"):
        constrain([member], world.reference(), period=(2000, 2001))
    with pytest.raises(ncs.InputError, match="Too few models"):
        constrain([member], world.reference(), world.targets)


def test_regions_refuse_a_seasonal_cycle_whatever_the_attributes_say(member):
    with pytest.raises(ncs.InputError, match="seasonal cycle"):
        ncs.find_regions(member.assign_attrs(ncs.anomalies(member, detrend=True).attrs))


def test_no_region_and_no_link_get_clear_answers(world, constrain, member):
    with pytest.raises(ncs.InputError, match="no region found"):
        ncs.find_regions(ncs.anomalies(member, detrend=True), delta=0.99)
    alone = member.where(world.mask[0])
    found = ncs.find_regions(ncs.anomalies(alone, detrend=True), delta=0.5)
    assert found.strength.values.tolist() == [0]
    assert "No two regions" in found.notes
    assert ncs.report.plot_strength(found).legends
    with pytest.raises(ncs.InputError, match="WWD is undefined"):
        constrain([member], alone, delta=0.5)


def test_regions_that_a_member_lacks_can_be_dropped(world, constrain, constrained, member):
    lacking = member.where(~constrained["mask"][3].drop_vars("region"))
    with pytest.raises(ncs.InputError, match=r"region 3 near latitude .*drop_regions"):
        constrain([lacking], world.reference())
    result = constrain([lacking], world.reference(), drop_regions=[3])
    assert_allclose(result.member_signal[0], constrained.member_signal[0, :, :3], atol=1e-9)


def test_a_lake_that_one_model_lacks_is_left_out_for_all(world, constrain, member):
    lake = (world.mask.lat == 57) & world.mask.lon.isin([300, 306])
    regions = xr.concat([world.mask, lake.expand_dims(region=[4])], "region")
    find = partial(constrain, references=world.reference(), regions=regions, nodes=4)
    other = world.member("Pseudo-02")
    found = find([member.where(~lake), other])
    assert "left out for all: 4 near latitude 57" in found.notes
    xr.testing.assert_allclose(found, find([member.where(~lake), other], drop_regions=[4]))
    xr.testing.assert_allclose(found, ncs.score(member.where(~lake), find([other])))


def test_inputs_that_only_seem_to_fit_are_refused(world, constrain, constrained, member, tmp_path):
    reference = world.reference()
    with pytest.raises(ncs.InputError, match="holds tas, but the result is of tos"):
        ncs.score({"New": member.rename("tas")}, constrained)
    with pytest.raises(ncs.InputError, match=r"region 0, which lies outside its grid"):
        constrain([member], reference.sel(lon=slice(0, 170)), regions=world.mask)
    with pytest.raises(ncs.InputError, match="cannot go with your own"):
        constrain([member], reference, regions=world.mask, latitudes=(-30, 30))
    reference[:120].to_netcdf(tmp_path / "hadisst.nc")
    reference[120:].to_netcdf(tmp_path / "cobe.nc")
    with pytest.raises(ncs.InputError, match="does not cover the period"):
        constrain([member], tmp_path)
