"""δ-MAPS against py-dMaps, against its definition, and on planted regions."""

from itertools import combinations

import jax
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, strategies as st
from scipy import ndimage, sparse, stats

import netcs_jax as ncs
from netcs_jax import core, synthetic
from verification.claims import assert_allclose, assert_array_equal, assert_that
from verification.strategies import offsets, scales, seeds, shares

LAT, LON = np.arange(-25.0, 30, 5), np.arange(0.0, 80, 5)
NEIGHBOURS = ncs.nearest_neighbours(LAT, LON)
AREA = np.cos(np.deg2rad(LAT)).repeat(len(LON))


def smooth_field(seed, steps=60):
    """Spatially smooth noise [time, cell], with some land."""
    random = np.random.default_rng(seed)
    noise = random.standard_normal((steps, len(LAT), len(LON)))
    field = ndimage.gaussian_filter(noise, (0, 1.3, 1.3)).reshape(steps, -1)
    field[:, random.random(field.shape[1]) < 0.15] = np.nan
    return field


def as_sets(mask):
    return sorted(np.flatnonzero(row).tolist() for row in np.asarray(mask) if row.any())


def regions_by_definition(field, delta):
    """The algorithm as stated, on the full correlation matrix."""
    r, valid = np.corrcoef(field.T), set(np.flatnonzero(np.isfinite(field[0])))

    def homogeneity(cells):
        n = len(cells)
        return (r[np.ix_(sorted(cells), sorted(cells))].sum() - n) / (n * (n - 1)) if n > 1 else -1

    def best_merger():
        pairs = [(a, b) for a, b in combinations(regions, 2) if a & b]
        best = max(pairs, key=lambda pair: homogeneity(pair[0] | pair[1]), default=None)
        return best if best and homogeneity(best[0] | best[1]) > delta else None

    around = {cell: {cell, *NEIGHBOURS[cell]} & valid for cell in valid}
    rank = {cell: (homogeneity(around[cell]), -cell) for cell in valid}
    peaks = [c for c in valid if rank[c][0] > delta and rank[c] == max(rank[n] for n in around[c])]
    regions, grew = [set(around[cell]) for cell in peaks], True
    while grew:
        while pair := best_merger():
            regions = [x for x in regions if x is not pair[0] and x is not pair[1]] + [
                pair[0] | pair[1]
            ]
        grew = False
        for region in sorted(regions, key=homogeneity, reverse=True):
            frontier = set().union(*(around[cell] for cell in region)) - region
            score, cell = max(((r[c, list(region)].mean(), c) for c in frontier), default=(-1, 0))
            if score > delta:
                region.add(cell)
                grew = True
                if best_merger():
                    break
    return sorted(sorted(region) for region in regions)


@pytest.mark.program
def test_py_dmaps_regions_cell_for_cell(data):
    expected = xr.load_dataset(data / "expected/dmaps_ersst_4deg.nc")
    field = ncs.open_field(data / "sst/ersst_v3b_2deg_1960-2016.nc", period=(1975, 2014))
    anomalies = ncs.anomalies(field.sel(lat=expected.lat, lon=expected.lon), detrend=True)
    grown = core.grow_regions(
        anomalies.values.reshape(480, -1),
        expected.neighbours.values,
        expected.seed.values.ravel() == 1,
        float(expected.delta),
    )
    assert as_sets(grown.mask) == as_sets(expected["mask"].values.reshape(30, -1))


@pytest.mark.invariant
@given(seeds, st.floats(0.1, 0.6))
def test_regions_follow_the_definition_and_are_connected_and_homogeneous(seed, delta):
    field = smooth_field(seed)
    found = core.delta_maps(field, NEIGHBOURS, AREA, delta=delta, max_regions=32)
    assert found.ok
    assert as_sets(found.mask) == regions_by_definition(field, delta)
    assert_that(np.diff(found.strength), "≤", 0)

    rows = np.arange(len(NEIGHBOURS)).repeat(8)
    adjacent = sparse.csr_array((np.ones(len(rows)), (rows, NEIGHBOURS.ravel())))
    for region in range(int(found.count)):
        cells = np.flatnonzero(found.mask[region])
        assert (
            sparse.csgraph.connected_components(adjacent[cells][:, cells], directed=False)[0] == 1
        )
        mean = np.corrcoef(field[:, cells].T)[np.triu_indices(len(cells), 1)].mean()
        assert_that(mean, ">", delta)
        assert_allclose(found.homogeneity[region], mean, 1e-6, 1e-12, equal_nan=False)
        assert_allclose(found.signal[:, region], field[:, cells] @ AREA[cells], atol=1e-12)


@pytest.mark.truth
@given(seeds, st.integers(2, 4), st.sets(st.integers(0, 239), max_size=5))
def test_planted_regions_are_recovered(seed, count, gaps):
    planted = synthetic.planted_field(count, years=(1995, 2014), seed=seed)
    found = ncs.find_regions(
        ncs.anomalies(
            planted.field.drop_isel(time=np.array([*gaps - {0, 239}], int)), detrend=True
        ),
        delta=0.6,
    )
    assert as_sets(found["mask"].stack(cell=("lat", "lon"))) == as_sets(
        planted.mask.stack(cell=("lat", "lon"))
    )


@pytest.mark.truth
def test_planted_regions_are_recovered_with_an_estimated_delta(world, constrained):
    flat = {"cell": ("lat", "lon")}
    assert as_sets(constrained["mask"].stack(flat)) == as_sets(world.mask.stack(flat))


@pytest.mark.invariant
@given(seeds, shares, scales, st.sets(st.integers(0, 59), max_size=9))
def test_a_wider_land_mask_does_not_weaken_a_signal(seed, hidden, scale, gaps):
    random = np.random.default_rng(seed)
    series, land = scale * random.normal(size=(60, 1)), random.random(len(AREA)) < hidden
    series[list(gaps)] = np.nan
    signal = core.region_signals(
        np.where(land, np.nan, series), np.ones((1, len(AREA)), bool), AREA
    )
    assert_allclose(signal, series * AREA.sum())


def autocorrelation(x):
    x = (x - x.mean()) / x.std()
    return np.correlate(x, x, "full") / len(x)


@pytest.mark.invariant
def test_delta_is_the_mean_significant_correlation():
    field = ndimage.gaussian_filter1d(smooth_field(1), 1.5, axis=0)
    cells = field[:, np.isfinite(field[0])].T
    rho = np.array([autocorrelation(cell) for cell in cells])
    pairs = np.triu_indices(len(cells), 1)
    r, error = np.corrcoef(cells)[pairs], np.sqrt(rho @ rho.T / len(field))[pairs]
    significant = r[r / error > stats.norm.ppf(0.99)]
    delta = core.estimate_delta(field, jax.random.key(0), pairs=200_000)
    sampling_error = significant.std() / np.sqrt(200_000 * len(significant) / len(r))
    assert_that(abs(delta - significant.mean()), "<", 4 * sampling_error)


@pytest.mark.invariant
@given(seeds, st.sampled_from([3, 5]), st.sampled_from([0.01, 0.05, 0.3]), scales, offsets)
def test_network_follows_its_definition(seed, n, fdr, scale, offset):
    signals = synthetic.stable_var(n, 3, coupling=(0.3, 0.6), seed=seed).simulate(200, seed)
    centred, lags, pairs = (
        signals - signals.mean(axis=0),
        np.arange(-12, 13),
        list(combinations(range(n), 2)),
    )
    covariance = (
        np.array([np.correlate(centred[:, j], centred[:, i], "full")[199 + lags] for i, j in pairs])
        / 200
    )
    r = covariance / np.array([[signals[:, i].std() * signals[:, j].std()] for i, j in pairs])
    bartlett = [[autocorrelation(signals[:, i]) @ autocorrelation(signals[:, j])] for i, j in pairs]
    error = np.sqrt(bartlett / (200 - np.abs(lags)))
    significant = (
        stats.false_discovery_control(2 * stats.norm.sf(np.abs(r) / error), axis=None) <= fdr
    )

    weight, links = np.zeros((n, n)), np.zeros((n, n), bool)
    for at, (i, j) in enumerate(pairs):
        if (size := np.abs(r[at]) * significant.reshape(r.shape)[at]).any():
            peak = size.argmax()
            near = lags[size >= size[peak] - error[at, peak]]
            weight[i, j] = weight[j, i] = covariance[at, peak]
            links[i, j], links[j, i] = near.max() >= 0, near.min() <= 0
    network = core.region_network(scale * (signals + offset), fdr=fdr)
    assert_allclose(network.weight / scale**2, weight, atol=1e-12)
    assert_array_equal(network.links, links)
    assert_allclose(network.strength / scale**2, np.abs(weight).sum(axis=1), atol=1e-12)


@pytest.mark.truth
def test_a_link_points_from_the_leader():
    noise = np.random.default_rng(0).standard_normal((205, 5))
    noise[5:, 1] += 2 * noise[:-5, 3]
    network = core.region_network(noise[5:])
    assert network.links[3, 1] and not network.links[1, 3]
    assert (network.lag[3, 1], network.lag[1, 3]) == (5, -5)


@pytest.mark.invariant
def test_a_tie_between_neighbours_goes_south_then_west():
    lat, lon = np.arange(-4.0, 5, 2), np.arange(0.0, 360, 2)
    table = ncs.nearest_neighbours(lat, lon, k=5)
    assert table[2 * 180].tolist() == [180, 2 * 180 + 179, 2 * 180 + 1, 3 * 180, 180 + 179]
