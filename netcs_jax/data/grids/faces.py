"""The faces between the cell centres of a curvilinear or unstructured grid."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError

from netcs_jax.data.grids.grid import SAME_DEGREES, unit_vectors
from netcs_jax.errors import InputError

_HALO = 3
# A cell, its copy in the halo, and the mirror images of both across a fold.
_MOST_COPIES = 4
# In spacings of the cells beside it: a wider seam is the edge of a regional grid.
_WIDEST_SEAM = 1.9
# In sizes of the smallest triangle nearby: a longer one spans land.
_LONGEST_SIDE = 2.5


def without_fill_positions(lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With NaN where a position is impossible, or is one that a model gives to all unused cells."""
    placed = (np.abs(lat) <= 90 + SAME_DEGREES) & (np.abs(lon) <= 720)
    positions = np.where(placed, lat, 0) + 1j * np.where(placed, lon, 1000)
    _, which, counts = np.unique(positions, return_inverse=True, return_counts=True)
    placed &= counts[which.reshape(lat.shape)] <= _MOST_COPIES
    if placed.mean() < 0.1:
        raise InputError("its coordinates are not latitudes and longitudes in degrees")
    return np.where(placed, lat, np.nan), np.where(placed, lon, np.nan) % 360


def faces_of(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """[face, 4] flat indices, in order round the face. A triangle repeats its last corner."""
    points = unit_vectors(lat.ravel(), lon.ravel())
    if lat.ndim == 1:
        return _triangles(points)
    index = np.arange(lat.size).reshape(lat.shape)
    inner = np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1)
    faces = np.concatenate([inner.reshape(-1, 4), *_seams(index, points)])
    return _owners(index, points)[faces[np.isfinite(lat.ravel()[faces]).all(axis=1)]]


def _seams(index: np.ndarray, points: np.ndarray) -> Iterator[np.ndarray]:
    """Faces that join an edge to the opposite one, or to its own mirror image as at a fold."""

    def apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points[first] - points[second], axis=1)

    for side, lines in enumerate((index, index.T, index[::-1], index.T[::-1])):
        edge, widest = lines[-1], _WIDEST_SEAM * apart(lines[-1], lines[-2])
        mirror = min(
            (np.roll(edge[::-1], shift) for shift in range(-2, 3)),
            key=lambda other: np.nansum(apart(edge, other)),
        )
        for other in (mirror, lines[0]) if side < 2 else (mirror,):
            near = apart(edge, other) <= widest
            if 2 * near.sum() > np.isfinite(widest + apart(edge, other)).sum():
                faces = np.stack([edge[:-1], edge[1:], other[1:], other[:-1]], axis=1)
                yield faces[near[:-1] & near[1:]]


def _owners(index: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each cell or, for a halo cell, the one that it copies: halos are often left masked."""
    rows, columns = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in index.shape)
    depth = np.add.outer(rows.clip(max=_HALO), columns.clip(max=_HALO)).ravel()
    rim = index[np.minimum.outer(rows, columns) < 2 * _HALO]
    rim = rim[np.isfinite(points[rim, 0])]
    rim = rim[np.argsort(-depth[rim], kind="stable")]
    pairs = KDTree(points[rim]).query_pairs(np.deg2rad(SAME_DEGREES), output_type="ndarray")
    first = np.arange(len(rim))
    np.minimum.at(first, pairs[:, 1], pairs[:, 0])
    owners = np.arange(index.size)
    owners[rim] = rim[first]
    return owners


def _triangles(points: np.ndarray) -> np.ndarray:
    """Delaunay's triangles on the sphere, which are the faces of the points' convex hull."""
    (placed,) = np.nonzero(np.isfinite(points[:, 0]))
    distinct, first = np.unique(points[placed], axis=0, return_index=True)
    try:
        # The Earth's centre takes the faces that would close a regional hull from below.
        corners = ConvexHull(np.vstack([distinct, np.zeros(3)])).simplices
    except QhullError:
        return np.zeros((0, 4), int)
    corners = corners[corners.max(axis=1) < len(distinct)]
    sides = distinct[corners] - distinct[np.roll(corners, 1, axis=1)]
    longest, usual = np.linalg.norm(sides, axis=2).max(axis=1), np.full(len(distinct), np.inf)
    np.minimum.at(usual, corners, longest[:, None])
    kept = corners[longest <= _LONGEST_SIDE * usual[corners].max(axis=1)]
    return placed[first][kept[:, [0, 1, 2, 2]]]
