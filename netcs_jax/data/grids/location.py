"""Where the cells of a rectilinear grid lie within the faces of a mesh."""

import numpy as np
from scipy import sparse

# Faces are flat in longitude and latitude, as for cdo, but beyond 85° in a plane about the pole.
# The two kinds leave slivers between them, so the plane also serves as a second try from 70°.
_POLAR, _SUBPOLAR = 85, 70
# Degrees: the rounding of a longitude in float32.
_ROUNDING = 2e-5
_NEWTON_STEPS = 10
_FACES_AT_ONCE = 2**16


def corner_weights(
    lat: np.ndarray, lon: np.ndarray, faces: np.ndarray, to_lat: np.ndarray, to_lon: np.ndarray
) -> sparse.csr_array:
    """[target cell, source cell]: bilinear weights in the smallest face that holds each target.

    `lat` and `lon` are the source's cells, and `to_lat` and `to_lon` the target's rising axes.
    """
    found = []
    for some in np.split(faces, range(_FACES_AT_ONCE, len(faces), _FACES_AT_ONCE)):
        highest = np.abs(lat[some]).max(axis=1)
        highest[np.ptp(_east_of(lon[some], lon[some[:, :1]]), axis=1) >= 180] = 90
        for polar, tried in ((False, some[highest <= _POLAR]), (True, some[highest > _SUBPOLAR])):
            face, row, column = _candidates(lat[tried], lon[tried], to_lat, to_lon, polar)
            corners = tried[face]
            seen = _seen_from(to_lat[row], to_lon[column], lat[corners], lon[corners], polar)
            weights, size = _weights(seen)
            columns = row * len(to_lon) + column, size + 360 * polar, corners, weights
            found.append([each[np.isfinite(weights[:, 0])] for each in columns])
    target, size, corners, weights = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((size, target))
    best = order[np.unique(target[order], return_index=True)[1]]
    entries = weights[best].ravel(), (target[best].repeat(4), corners[best].ravel())
    operator = sparse.csr_array(entries, shape=(len(to_lat) * len(to_lon), len(lat)))
    operator.eliminate_zeros()
    return operator


def face_areas(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """In square degrees, from the corners [face, 4]."""
    corners = _east_of(lon, lon[:, :1]) + 1j * lat
    return np.abs(_cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])) / 2


def _east_of(lon: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return (lon - origin + 180) % 360 - 180


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.imag(first.conj() * second)


def _candidates(
    lat: np.ndarray, lon: np.ndarray, to_lat: np.ndarray, to_lon: np.ndarray, polar: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The face, row and column of each target cell within a face's bounding box."""
    east = _east_of(lon, lon[:, :1])
    width = np.ptp(east, axis=1)
    # A straight side in the polar plane passes nearer to the pole than its ends.
    reach = 90 - (90 - np.abs(lat).max(axis=1)) * np.cos(np.deg2rad(width.clip(max=180) / 2))
    northern = lat.sum(axis=1) > 0
    south = np.where(polar & ~northern, -reach, lat.min(axis=1))
    north = np.where(polar & northern, reach, lat.max(axis=1))
    west = (lon[:, 0] + east.min(axis=1) - _ROUNDING - to_lon[0]) % 360 + to_lon[0]
    twice_round = np.concatenate([to_lon, to_lon + 360])
    row, column = np.searchsorted(to_lat, south - _ROUNDING), np.searchsorted(twice_round, west)
    rows = np.searchsorted(to_lat, north + _ROUNDING) - row
    columns = np.searchsorted(twice_round, west + width + 2 * _ROUNDING) - column
    columns = np.where(width >= 180, len(to_lon), columns)
    counts = rows * columns
    face = np.repeat(np.arange(len(lat)), counts)
    down, across = np.divmod(np.arange(len(face)) - (counts.cumsum() - counts)[face], columns[face])
    return face, row[face] + down, (column[face] + across) % len(to_lon)


def _seen_from(
    to_lat: np.ndarray, to_lon: np.ndarray, lat: np.ndarray, lon: np.ndarray, polar: bool
) -> np.ndarray:
    """The corners [candidate, 4] as complex numbers, in degrees from the target."""
    east = _east_of(lon, lon[:, :1]) - _east_of(to_lon, lon[:, 0])[:, None]
    if not polar:
        return east + 1j * (lat - to_lat[:, None])
    side = np.sign(lat.sum(axis=1, keepdims=True))
    return (90 - side * lat) * np.exp(1j * np.deg2rad(east)) - (90 - side * to_lat[:, None])


def _weights(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bilinear weights at the origin, NaN if it lies outside, and the face's size."""
    a, b, c, d = corners.T
    size = np.maximum(np.abs(c - a), np.abs(d - b))
    s, t, twist = np.full(len(a), 0.5), np.full(len(a), 0.5), a - b + c - d
    for _ in range(_NEWTON_STEPS):
        along, up = b - a + t * twist, d - a + s * twist
        miss, area = a + s * (b - a) + t * up, _cross(along, up)
        area = np.where(np.abs(area) > 1e-14 * size**2, area, np.inf)
        s, t = (
            (s - _cross(miss, up) / area).clip(-1, 2),
            (t - _cross(along, miss) / area).clip(-1, 2),
        )
    weights = np.stack([(1 - s) * (1 - t), s * (1 - t), s * t, (1 - s) * t], axis=1)
    # A target on a side or a corner must not depend on the cells beyond it, which may be land.
    slack = (_ROUNDING / np.maximum(size, 1e-3))[:, None]
    inside = (weights > -slack).all(axis=1) & (np.abs((weights * corners).sum(axis=1)) < _ROUNDING)
    weights = np.where(inside[:, None], np.where(weights > slack, weights, 0), np.nan)
    on_corner = np.abs(corners).min(axis=1) < _ROUNDING
    weights[on_corner] = np.eye(4)[np.abs(corners[on_corner]).argmin(axis=1)]
    return weights / weights.sum(axis=1, keepdims=True), size
