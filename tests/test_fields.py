"""Reading fields and ensembles as people really store them."""

from functools import partial

import numpy as np
import pytest
import xarray as xr
from hypothesis import assume, given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import netcs_jax as ncs
from netcs_jax.data.grids.grid import Grid
from netcs_jax.data.grids.regridding import values_on
from netcs_jax.data.units import factor
from netcs_jax.workflows.netcs.reduction import reduce_to_signals
from tests import forms

KINDS = forms.GRIDS, forms.VALUES, forms.TIMES, forms.AXES, forms.CONTAINERS


@pytest.fixture(scope="module")
def field(world):
    return world.reference()


@pytest.mark.parametrize("form", list(forms.GRIDS)[:7])
def test_a_rectilinear_grid_comes_back_arranged(field, tmp_path, form):
    forms.GRIDS[form](field).T.to_netcdf(tmp_path / "sst.nc")
    read = ncs.open_field(tmp_path / "sst.nc")
    assert read.dims == ("time", "lat", "lon")
    assert_array_equal(read, field)
    assert_array_equal(read.lon, field.lon)


@settings(max_examples=10 * settings().max_examples)
@given(*(st.sampled_from(list(kind)) for kind in KINDS))
def test_every_form_of_a_field_gives_the_same_signals(world, tmp_path_factory, a, b, c, d, e):
    def reduced(source):
        (run,) = ncs.open_ensemble(source)
        return reduce_to_signals(run, Grid.of(plain), world.mask.values.reshape(4, -1), world.years)

    plain = ((world.member("Pseudo-01").astype(float) * 128).round() / 128).assign_attrs(
        units="degC"
    )
    stored = plain.drop_attrs(deep=False).assign_attrs(units="degC")
    for kind, form in zip(KINDS[:4], (a, b, c, d), strict=True):
        stored = kind[form](stored)
    # A scenario cannot come before its history.
    assume((d, e) != ("backwards in time", "scenario"))
    KINDS[4][e](stored, folder := tmp_path_factory.mktemp("form"))
    found, expected = reduced(folder), reduced({"M": plain})
    for name in expected:
        assert_allclose(found[name], expected[name], atol=1e-9, err_msg=name)


def test_a_data_array_finds_the_bounds_that_it_lost(field, tmp_path):
    forms.TIMES["end"](field.to_dataset()).to_netcdf(tmp_path / "sst.nc")
    with xr.open_dataset(tmp_path / "sst.nc") as opened:
        assert_array_equal(
            ncs.open_field(opened[field.name][5:]).time.dt.month, field.time.dt.month[5:]
        )


def test_parts_may_differ_in_scale_and_calendar_and_a_scenario_gives_way(field, tmp_path):
    field[:120].to_netcdf(tmp_path / "tos_Omon_M_historical_r1i1p1_a.nc")
    later = (field.astype(float) + 273.15).where(field.time >= field.time[120], 280)[108:]
    later = later.assign_attrs(units="K").convert_calendar("360_day", align_on="date")
    later.to_netcdf(tmp_path / "tos_Omon_M_rcp85_r1i1p1_b.nc")
    read = ncs.open_field(tmp_path)
    assert_allclose(read, field, atol=1e-9)
    assert_array_equal(read.time.dt.month, field.time.dt.month)


def test_fill_values_are_found_beside_each_other_and_in_files_of_one_month(field):
    spoiled = field.fillna(0).astype(float)
    spoiled[0], spoiled[30], spoiled[50, 10, 30], spoiled[50, 10, 31] = np.nan, 0, -9.99, -1000
    expected = field.where((spoiled != 0) & (spoiled > -9))
    assert_array_equal(ncs.open_field(spoiled), expected)
    assert_array_equal(ncs.open_field([spoiled[at : at + 1] for at in range(60)]), expected[:60])
    halo = xr.concat(
        [
            field[..., -1:].assign_coords(lon=[-6.0]) * np.nan,
            field,
            field[..., :1].assign_coords(lon=[360.0]),
        ],
        "lon",
    )
    assert_array_equal(ncs.open_field(halo), field)


@pytest.mark.parametrize("calendar", ["360_day", "standard"])
@pytest.mark.parametrize(("start", "lead"), [("01", 1), ("01", 0), ("16", 0.5)])
def test_months_since_with_bounds(field, tmp_path, calendar, start, lead):
    attrs = {"units": f"months since 1995-01-{start}", "calendar": calendar, "bounds": "edges"}
    stamps = np.arange(240.0) + (lead == 1)
    dataset = field.to_dataset().assign_coords(time=("time", stamps, attrs))
    dataset.assign(edges=(("time", "two"), stamps[:, None] + [-lead, 1 - lead])).to_netcdf(
        tmp_path / "a.nc"
    )
    assert_array_equal(ncs.open_field(tmp_path).time.dt.month, field.time.dt.month)


def test_land_as_zeros_is_not_averaged_into_the_coast(world):
    member, distances = (
        world.member("Pseudo-01"),
        partial(ncs.field_distances, period=world.years, resolution=12),
    )
    masked, zeros = (distances([x], world.reference()) for x in (member, member.fillna(0)))
    assert member.isnull().any()
    xr.testing.assert_allclose(masked, zeros)


def test_a_run_split_over_files_is_one_member(field, tmp_path):
    for experiment, years in (("historical", slice(None, "2004")), ("ssp245", slice("2005", None))):
        field.sel(time=years).to_netcdf(tmp_path / f"tos_Omon_M-1_{experiment}_r1i1p1f1_gr.nc")
    field.rename("tas").to_netcdf(tmp_path / "tas_Amon_M-1_historical_r1i1p1f1_gr.nc")
    ensemble = ncs.open_ensemble(tmp_path, "tos")
    assert ensemble.names == ["M-1_r1i1p1f1"]
    assert_array_equal(ensemble["M-1_r1i1p1f1"].load(), field)
    with pytest.raises(ncs.InputError, match="different variables"):
        ncs.open_ensemble(tmp_path)


def test_a_model_comes_from_source_id_then_file_name_then_folder(field, tmp_path):
    (folder := tmp_path / "Folder [1]").mkdir()
    field.to_dataset().assign_attrs(source_id="Attribute").to_netcdf(
        folder / "tos_Omon_X_h_r1i1p1f1.nc"
    )
    field.to_netcdf(folder / "tos_Omon_Name_historical_r2i1p1f1_gn_199501-201412.nc")
    field.to_netcdf(folder / "first.nc")
    for source in (folder, str(tmp_path / "*" / "*.nc"), sorted(folder.iterdir())):
        ensemble = ncs.open_ensemble(source)
        assert ensemble.models == ["Attribute", "Folder [1]", "Name"]
        assert ensemble.names == ["Attribute_r1i1p1f1", "Folder [1]_first", "Name_r2i1p1f1"]


def test_no_file_stays_open_to_hold_its_chunk_cache(field, tmp_path):
    field.to_netcdf(tmp_path / "sst.nc")
    (member,) = ncs.open_ensemble(tmp_path)
    member.load()
    # HDF5 refuses to rewrite a file that this process has open.
    (field + 1).to_netcdf(tmp_path / "sst.nc")
    with pytest.raises(ncs.InputError, match="has changed since it was opened"):
        member.load()


def test_ensembles_in_memory(field):
    mapped = ncs.open_ensemble({"A": [field, field], "B_r3i1p1f1": field})
    assert (mapped.names, mapped.models) == (["A_1", "A_2", "B_r3i1p1f1"], ["A", "A", "B"])
    stacked = xr.concat([field, field + 1], "member").assign_coords(model=("member", ["A", "B"]))
    assert ncs.open_ensemble(stacked.assign_attrs(source_id="A")).models == ["A", "B"]
    assert ncs.open_ensemble([mapped["A_2"], stacked[1]]).models == ["A", "B"]
    other = {"source_id": "A", "variant_label": "r2", "experiment_id": "amip"}
    with pytest.raises(ncs.InputError, match="different experiments"):
        ncs.open_ensemble(
            [field.assign_attrs(other), stacked.assign_attrs(experiment_id="piControl")]
        )
    with pytest.raises(ncs.InputError, match="which model"):
        ncs.open_ensemble([field])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: f * np.nan, "all of its values are missing"),
        (lambda f: f.expand_dims(depth=[0, 10]), "extra dimension 'depth'"),
        (lambda f: xr.Dataset({"a": f, "b": f}), "several fields"),
        (lambda f: f.assign_coords(time=np.arange(240)), "no time axis"),
        (lambda f: f.drop_vars("lat"), "no latitude"),
        (lambda f: f.assign_coords(latitude=1e4 * f.lat + f.lon), "not latitudes"),
        (lambda f: f * 100, "impossible values"),
        (lambda f: (f + 273).where(f.time != f.time[5], f), "do the units change"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(field, tmp_path, spoil, cause):
    spoil(field).to_netcdf(tmp_path / "bad.nc")
    with pytest.raises(ncs.InputError, match=rf"bad\.nc.*{cause}"):
        ncs.open_field(tmp_path / "bad.nc")


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_missing_or_cut_file_is_named(field, tmp_path, kind):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        ncs.open_field(tmp_path / "nowhere")
    field.to_netcdf(path := tmp_path / "cut.nc", format=kind, unlimited_dims=["time"])
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(ncs.InputError, match=r"cut\.nc cannot be read.*truncated"):
        ncs.open_field(path)


def test_interpolation_equals_xarray_and_wraps_round(field):
    source, target = (
        Grid.of(field),
        Grid(tuple(np.arange(-59.0, 60, 4)), tuple(np.arange(1.0, 360, 4))),
    )
    ours = values_on(field.values[0].ravel(), source, target)
    wrapped = forms.GRIDS["repeated end"](field[0]).interp(
        lat=list(target.lat), lon=list(target.lon)
    )
    off_the_rows = ~np.isin(target.lat, source.lat)
    assert_allclose(ours.reshape(target.shape)[off_the_rows], wrapped[off_the_rows], atol=1e-5)


def test_a_region_across_greenwich_has_no_seam_and_does_not_wrap():
    grid, _, _ = Grid.arrange(np.array([0.0, 5]), np.array([0.0, 5, 10, 350, 355]))
    assert grid.lon == (-10, -5, 0, 5, 10)
    moved = values_on(np.array(grid.lon * 2), grid, Grid((0.0,), (2.5, 180.0, 357.5)))
    assert_allclose(moved, [2.5, np.nan, -2.5])


def test_a_finer_reference_gets_the_grid_of_the_paper():
    fine = Grid(tuple(np.arange(-89.5, 90)), tuple(np.arange(0.5, 360))).no_finer_than(2.0)
    band = fine.band(fine.rows_within((-60.0, 60.0)))
    assert (band.lat, band.lon) == (tuple(range(-59, 60, 2)), tuple(range(0, 360, 2)))


def test_anomalies_use_the_baseline_and_record_it(field):
    found = ncs.anomalies(
        field, detrend=False, period=(2005, 2014), baseline=(1995, 2000), standardize=True
    )
    base = field.astype(float).sel(time=slice("1995", "2000")).groupby("time.month")
    later = field.sel(time=slice("2005", "2014"))
    month = later.time.dt.month
    assert_allclose(
        found, (later - base.mean().sel(month=month)) / base.std(skipna=False).sel(month=month)
    )
    recorded = {
        name: found.attrs[name] for name in ("period", "baseline", "detrended", "standardized")
    }
    assert recorded == {
        "period": [2005, 2014],
        "baseline": [1995, 2000],
        "detrended": 0,
        "standardized": 1,
    }


def test_the_line_is_fitted_to_the_period_alone(field):
    found = ncs.anomalies(field, detrend=True, period=(2005, 2014), baseline=(1995, 2000))
    assert_allclose(np.polyfit(np.arange(120), found.sel(lat=3, lon=180), 1), 0, atol=1e-12)


def test_a_flag_outside_the_valid_range_is_missing_and_data_past_a_stale_one_is_not(
    field, tmp_path
):
    flagged = field.fillna(-7.0).assign_attrs(valid_min=-3.0, valid_max=45.0)
    assert_array_equal(ncs.open_field(flagged), field)
    packed = flagged.drop_attrs(deep=False).assign_attrs(valid_range=np.int16([-1300, 3500]))
    packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 10.0, "_FillValue": 32767}
    packed.to_netcdf(tmp_path / "packed.nc", encoding={field.name: packing})
    assert_array_equal(ncs.open_field(tmp_path / "packed.nc").isnull(), field.isnull())
    shifted = (field - 20).assign_attrs(flagged.attrs)
    assert shifted.min() < -4
    assert_array_equal(ncs.open_field(shifted), shifted)


@pytest.mark.parametrize(
    ("given", "wanted", "expected"),
    [
        ("m**2 s**-2", "J/kg", 1),
        ("km²/s", "m2 s-1", 1e6),
        ("ms-1", "meters/second", 1),
        ("kg/m^2/s", "kg m-2 day-1", 86400),
        ("m month-1", "mm/month", 1000),
        ("Millibars", "Pa", 100),
        ("gpdam", "m", 10),
        ("mm/month", "mm/day", None),
        ("m2 s-1", "m2 s-2", None),
        ("furlongs", "m", None),
        ("", "m", None),
    ],
)
def test_units_in_their_usual_spellings(given, wanted, expected):
    assert factor(given, wanted) == (expected and pytest.approx(expected))
