"""Reading fields and ensembles as people really store them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import netcs_jax as ncs
from netcs_jax.data.grid import Grid, bilinear, reachable


@pytest.fixture(scope="module")
def field(world):
    return world.reference()


def stamped_at_month_end(field):
    ends = field.indexes["time"] + pd.offsets.MonthBegin()
    dataset = field.assign_coords(time=ends).to_dataset()
    dataset["time_bnds"] = ("time", "bnds"), np.stack([field.time.values, ends.values], axis=1)
    dataset.time.attrs["bounds"] = "time_bnds"
    dataset.time.encoding["units"] = "days since 1850-01-01"
    return dataset


FORMS = {
    "names": lambda f: f.rename(lat="Latitude", lon="Longitude", time="T"),
    "only attributes": lambda f: f.rename(lat="y", lon="x"),
    "axis order": lambda f: f.transpose("lon", "time", "lat"),
    "backwards": lambda f: f.isel(lat=slice(None, None, -1), time=slice(None, None, -1)),
    "signed longitudes": lambda f: f.assign_coords(lon=(f.lon + 180) % 360 - 180).sortby("lon"),
    "repeated end": lambda f: xr.concat([f, f.isel(lon=[0]).assign_coords(lon=[360.0])], "lon"),
    "stray level": lambda f: f.expand_dims(zlev=[0.0], axis=1),
    "360 days": lambda f: f.convert_calendar("360_day", align_on="date"),
    "undeclared fill": lambda f: f.fillna(-1000),
    "month end": stamped_at_month_end,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_reads_the_same(field, tmp_path, form):
    FORMS[form](field).to_netcdf(tmp_path / "sst.nc")
    read = ncs.open_field(tmp_path / "sst.nc")
    assert read.dims == ("time", "lat", "lon")
    assert_array_equal(read, field)
    assert_array_equal(read.lon, field.lon)
    assert_array_equal(read.time.dt.month, field.time.dt.month)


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
    assert_array_equal(member.load(), field + 1)


def test_ensembles_in_memory(field):
    mapped = ncs.open_ensemble({"A": [field, field], "B_r3i1p1f1": field})
    assert (mapped.names, mapped.models) == (["A_1", "A_2", "B_r3i1p1f1"], ["A", "A", "B"])
    stacked = xr.concat([field, field + 1], "member").assign_coords(model=("member", ["A", "B"]))
    assert ncs.open_ensemble(stacked.assign_attrs(source_id="A")).models == ["A", "B"]
    assert ncs.open_ensemble([mapped["A_2"], stacked[1]]).models == ["A", "B"]
    other = {"source_id": "A", "variant_label": "r2", "experiment_id": "hist-nat"}
    with pytest.raises(ncs.InputError, match="different experiments"):
        ncs.open_ensemble(
            [field.assign_attrs(other), stacked.assign_attrs(experiment_id="historical")]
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
        (lambda f: f.assign_coords(latitude=f.lat + 0 * f.lon), "not rectilinear"),
        (lambda f: f * 100, "impossible values"),
        (lambda f: (f + 273).where(f.time != f.time[5], 0), "one cell goes from 0"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(field, tmp_path, spoil, cause):
    spoil(field).to_netcdf(tmp_path / "bad.nc")
    with pytest.raises(ncs.InputError, match=rf"bad\.nc.*{cause}"):
        ncs.open_field(tmp_path / "bad.nc")


def test_a_missing_or_cut_file_is_named(field, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        ncs.open_field(tmp_path / "nowhere")
    field.to_netcdf(path := tmp_path / "cut.nc")
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(ncs.InputError, match=r"cut\.nc cannot be read"):
        ncs.open_field(path)


def test_interpolation_equals_xarray_and_wraps_round(field):
    source = Grid(tuple(field.lat.values), tuple(field.lon.values))
    target = Grid(tuple(np.arange(-59.0, 60, 4)), tuple(np.arange(1.0, 360, 4)))
    rows, operator = bilinear(source, target)
    values = field.values[0, rows].ravel()
    ours = np.where(reachable(operator, np.isfinite(values)), operator @ values, np.nan)
    wrapped = FORMS["repeated end"](field[0]).interp(lat=list(target.lat), lon=list(target.lon))
    off_the_rows = ~np.isin(target.lat, source.lat)
    assert_allclose(ours.reshape(target.shape)[off_the_rows], wrapped[off_the_rows], atol=1e-5)


def test_a_region_across_greenwich_has_no_seam_and_does_not_wrap():
    grid, _, _ = Grid.arrange(np.array([0.0, 5]), np.array([0.0, 5, 10, 350, 355]))
    assert grid.lon == (-10, -5, 0, 5, 10)
    _, operator = bilinear(grid, Grid((0.0,), (2.5, 180.0, 357.5)))
    assert reachable(operator, np.ones(5, bool)).tolist() == [True, False, True]
    assert_allclose(operator @ np.array(grid.lon), [2.5, 0, -2.5])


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
