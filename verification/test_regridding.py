"""Interpolation from ocean grids, against cdo and against fields that are known everywhere."""

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import netcs_jax as ncs
from netcs_jax.data.grids.grid import Grid, unit_vectors
from netcs_jax.data.grids.mesh import Mesh
from netcs_jax.data.grids.regridding import values_on
from verification.claims import assert_that


def beside_cdo(data, model):
    expected = ncs.open_field(data / f"expected/cdo_remapbil_{model}.nc")
    (path,) = data.glob(f"formats/tos_*{model}*")
    found = ncs.regrid(path, expected)
    assert_that(abs(found - expected.values).max(), "<", 0.0001)
    return xr.load_dataset(path), found[0], expected[0].drop_vars("time")


@pytest.mark.program
def test_a_tripolar_grid_gives_cdos_values_without_its_seam(data):
    """The file's halo columns are masked, so cdo leaves a gap along 72°E. The cells are there."""
    _, found, expected = beside_cdo(data, "CNRM-CM6-1")
    assert (found.isnull() == expected.isnull()).drop_sel(lon=72).all()
    assert not (found.isnull() & expected.notnull()).any()
    seam = found.sel(lon=72) - expected.sel(lon=[70, 74]).mean("lon", skipna=False)
    assert_that(seam.count(), ">", 30)
    assert_that(abs(seam).mean(), "<", 0.2)


@pytest.mark.program
def test_a_displaced_pole_gives_cdos_values_where_cells_have_a_place(data):
    """cdo also extrapolates into blocks of land whose coordinates are fill values."""
    source, found, expected = beside_cdo(data, "CESM2-FV2")
    assert not (found.notnull() & expected.isnull()).any()
    lat, lon = source["lat"].values, source["lon"].values
    placed = abs(lat) <= 90
    extra = np.array(Grid.of(found).points)[:, (found.isnull() & expected.notnull()).values.ravel()]
    nearest = KDTree(unit_vectors(lat[placed], lon[placed])).query(unit_vectors(*extra))[1]
    assert_that(len(nearest), "≤", 10)
    assert ndimage.maximum_filter(~placed, 3, mode="wrap")[placed][nearest].all()


def smooth(lat, lon):
    return unit_vectors(lat.ravel(), lon.ravel()) @ [1.0, 2.0, 3.0]


def degrees(points):
    return np.rad2deg(np.arcsin(points[..., 2])), np.rad2deg(
        np.arctan2(points[..., 1], points[..., 0])
    )


def rotated_pole():
    points = Rotation.from_euler("y", 35, degrees=True).apply(
        unit_vectors(*Grid.regular(2.0).points)
    )
    return degrees(points.reshape(90, 180, 3))


def folded():
    """Regular to 60°N, with a bipolar cap whose last row lies beside its own mirror image."""
    lat, lon = np.meshgrid(np.arange(-89.0, 90, 2), np.arange(1.0, 360, 2), indexing="ij")
    cap, radius, turn = lat > 60, np.tan(np.deg2rad(15)), np.deg2rad(lon)
    plane = radius * (np.cos(turn) + 1j * np.sin(turn) * (90 - lat) / 30)
    north = 90 - 2 * np.rad2deg(np.arctan(abs(plane)))
    return np.where(cap, north, lat), np.where(cap, np.angle(plane, deg=True), lon)


def spiral():
    index = np.arange(16_000)
    return np.rad2deg(np.arcsin(1 - (2 * index + 1) / len(index))), index * 137.50776 % 360


@pytest.mark.truth
@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("make", [rotated_pole, folded, spiral])
def test_a_smooth_field_is_recovered_all_over_the_globe(make, flip):
    lat, lon = (x.T[::-1] if flip else x for x in make())
    mesh, target = (
        Mesh.at(lat, lon),
        Grid(tuple(np.arange(-88.0, 90.1, 0.5)), tuple(np.arange(0.0, 360, 0.7))),
    )
    # Linear interpolation over h radians errs by about h²/8 times the curvature, which is 4 here.
    assert_that(
        np.abs(values_on(smooth(lat, lon), mesh, target) - smooth(*target.points)).max(), "<", 0.01
    )
    coarse = Grid(tuple(np.arange(-80.0, 81, 5)), tuple(np.arange(0.0, 360, 5)))
    means = values_on(smooth(*Grid.regular(2.0).points), Grid.regular(2.0), coarse)
    assert_that(np.abs(values_on(smooth(lat, lon), mesh, coarse) - means).max(), "<", 0.01)


@pytest.mark.invariant
@pytest.mark.parametrize("make", [rotated_pole, spiral])
def test_nothing_is_made_up_beyond_a_region_or_across_land(make):
    lat, lon = make()
    if lat.ndim == 2:
        lat, lon = lat[30:60, 60:120], lon[30:60, 60:120]
    else:
        sea = (abs(lat) < 40) & ((abs(lat) > 15) | (abs(lon - 180) > 20))
        lat, lon = lat[sea], lon[sea]
    target = Grid.regular(1.0)
    given = np.isfinite(values_on(smooth(lat, lon), Mesh.at(lat, lon), target))
    nearest = KDTree(unit_vectors(lat.ravel(), lon.ravel())).query(unit_vectors(*target.points))[0]
    assert_that(np.rad2deg(nearest[given].max()), "<", 3)
    assert_that(given[np.rad2deg(nearest) < 0.5].mean(), ">", 0.95)
