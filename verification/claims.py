"""Assertions that also note what they measured, for the page of claims."""

import ast
import inspect
import linecache
import operator
from functools import cache

import numpy as np

KINDS = {
    "invariant": "Invariants and definitions",
    "truth": "Known truth",
    "program": "Other programs",
    "published": "Published figures and real data",
}
_RELATIONS = {"<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge}

measured = {}
"""For the running test: by the place of each check, its closest call so far."""


def assert_allclose(found, expected, rtol=1e-7, atol=0, **options):
    first, second = np.broadcast_arrays(np.asarray(found, float), np.asarray(expected, float))
    with np.errstate(all="ignore"):
        gaps = np.abs(first - second).ravel()
        shares = np.nan_to_num(gaps / (atol + rtol * np.abs(second).ravel()))
    if gaps.size:
        parts = [f"{atol:.2g}"] * bool(atol) + [f"{rtol:.2g} of the value"] * bool(rtol)
        gap = np.nan_to_num(gaps[shares.argmax()])
        _note(shares.max(), f"within {' + '.join(parts)}", f"off by {gap:.2g}")
    np.testing.assert_allclose(found, expected, rtol, atol, **options)


def assert_array_equal(found, expected):
    first, second = np.broadcast_arrays(np.asarray(found), np.asarray(expected))
    differing = np.count_nonzero((first != second) & ((first == first) | (second == second)))
    _note(differing, "equal", f"{differing} of {first.size:,} differ")
    np.testing.assert_array_equal(found, expected)


def assert_that(value, relation, limit):
    """Every element of `value` stands in the relation, one of <, ≤, > and ≥, to `limit`."""
    values, limits = (x.ravel() for x in np.broadcast_arrays(*map(np.asarray, (value, limit))))
    excess = (values.astype(float) - limits.astype(float)) * (1 if relation in "<≤" else -1)
    for worst in np.argsort(excess)[-1:]:
        _note(excess[worst], f"{relation} {limits[worst]:.3g}", f"{values[worst]:.3g}")
    assert _RELATIONS[relation](values, limits).all(), f"{value} is not {relation} {limit}"


def _note(closeness, tolerance, value):
    frame = inspect.currentframe().f_back.f_back
    place = frame.f_code.co_filename, frame.f_lineno
    if place not in measured or not closeness <= measured[place]["closeness"]:
        texts = {"quantity": _first_argument(*place), "tolerance": tolerance, "value": value}
        measured[place] = texts | {"closeness": float(closeness)}


@cache
def _first_argument(path, line):
    """As it is written in the check."""
    calls = (
        x for x in ast.walk(ast.parse("".join(linecache.getlines(path)))) if isinstance(x, ast.Call)
    )
    return next((ast.unparse(x.args[0]) for x in calls if x.lineno == line and x.args), "")
