"""A change of units changes an answer only as it should, in the core and in the workflows."""

import re
from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st

import netcs_jax as ncs
from verification.claims import assert_allclose
from verification.contracts import CONTRACTS, cases
from verification.strategies import seeds
from verification.test_contracts import FOR_FLOAT32

pytestmark = pytest.mark.invariant
# An offset is in the first units, so that of 273 K is 273 spreads.
exponents, offsets = st.floats(-12, 12), st.floats(-300, 300)


class Units:
    """A factor and an offset for each letter of a contract."""

    def __init__(self, text, exponents, offset):
        letters = list(dict.fromkeys(re.findall("[a-z]", text)))
        self.factors = dict(zip(letters, 10.0 ** np.array(exponents), strict=False)) | {"1": 1.0}
        self.offset = offset

    def _conversion(self, unit):
        terms = re.findall(r"(/?)(\w)", unit)
        factor = np.prod([self.factors[letter] ** (-1 if over else 1) for over, letter in terms])
        return factor, self.offset * unit.endswith("+")

    def to(self, unit, values):
        factor, offset = self._conversion(unit)
        return factor * (values + offset)

    def back(self, unit, values):
        factor, offset = self._conversion(unit)
        return np.asarray(values, float) / factor - offset


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("name", cases())
def test_a_core_function_in_other_units(name, precision):
    contract, double = CONTRACTS[name], precision == "float64"
    call = jax.jit((contract if double else FOR_FLOAT32[name]).call)
    given_in, found_in = map(str.split, contract.units.split("->"))

    @given(seeds, st.tuples(exponents, exponents, exponents), offsets)
    @example(0, (12, 12, 12), 0)
    @example(0, (-12, -12, -12), 0)
    @example(0, (12, -12, 12), 273)
    @example(0, (-12, 12, -12), 273)
    def check(seed, powers, offset):
        units = Units(contract.units, powers, offset)
        drawn = zip(given_in, contract.draw(np.random.default_rng(seed)), strict=True)
        # Both calls get the digits that are left in the other units.
        changed = [np.asarray(units.to(unit, x), precision) for unit, x in drawn]
        plain = [units.back(unit, x) for unit, x in zip(given_in, changed, strict=True)]
        with jax.enable_x64(double):
            found, expected = (jax.tree.leaves(jax.device_get(call(*x))) for x in (changed, plain))
        leaves = zip(np.broadcast_to(found_in, len(found)), found, expected, strict=True)
        for unit, leaf, in_first_units in leaves:
            size = np.abs(np.nan_to_num(in_first_units * 1.0, posinf=0)).max()
            tolerance = size * (contract.double if double else contract.single)
            assert_allclose(units.back(unit, leaf), in_first_units, 0, tolerance)

    check()


def in_units(field, exponent, offset=0.0):
    """Under a name and units that promise no range of values."""
    values = (field.astype(float) + offset) * 10.0**exponent
    return values.rename("field").assign_attrs(units="widgets")


def assert_same(found, expected, factors, tolerance=1e-7):
    for name, factor in factors.items():
        size = float(abs(expected[name]).max())
        assert size > 0, name
        assert_allclose(found[name] / factor, expected[name], 0, tolerance * size)


def over_units(test):
    """Both ends of the range, and a few draws: a workflow takes seconds."""
    drawn = settings(max_examples=settings().max_examples // 7)
    drawn = drawn(given(first=exponents, second=exponents, offset=offsets)(test))
    return example(first=-12, second=12, offset=273)(
        example(first=12, second=-12, offset=-5)(drawn)
    )


@pytest.mark.slow
@over_units
def test_constrain_and_field_distances_in_other_units(world, constrained, first, second, offset):
    members = [in_units(member, first, offset) for member in world.members()]
    reference = in_units(world.reference(), first, offset)
    targets = (world.targets + offset).rename(columns="my {}".format) * 10.0**second
    found = ncs.constrain(members, reference, targets, period=world.years)
    found["estimate"] = found.estimate / 10.0**second - offset
    linear = dict.fromkeys(("wwd", "member_signal", "mean_trend", "varied_wwd"), 10.0**first)
    alike = dict.fromkeys(("d_ace", "weight", "estimate", "perfect_model", "varied_d_ace"), 1)
    assert_same(found, constrained, linear | alike | {"strength": 100.0**first})
    expected = ncs.field_distances(world.members()[:2], world.reference(), period=world.years)
    found = ncs.field_distances(members[:2], reference, period=world.years)
    found = found.rename({x: x.replace("field", "tos") for x in found})
    assert_same(found, expected, dict.fromkeys(expected, 10.0**first))


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["netcs", "climwip", "learned"])
@over_units
def test_weigh_in_other_units(rule, first, second, offset):
    world = ncs.synthetic.distance_ensemble(tie=0.9)
    targets = (world.targets + offset).rename(columns="my {}".format) * 10.0**second
    found, expected = (
        ncs.weigh(*inputs, weighting=rule, resamples=20)
        for inputs in ((world.distances * 10.0**first, targets), (world.distances, world.targets))
    )
    for name in ("estimate", "median_range"):
        found[name] = found[name] / 10.0**second - offset
    assert_same(found, expected, dict.fromkeys(("weight", "estimate", "median_range", "skill"), 1))


@pytest.mark.slow
@over_units
def test_evaluate_in_other_units(families, first, second, offset):
    runs = [families.reference(), *(families.member(x) for x in list(families.processes)[:2])]
    found, expected = (
        ncs.evaluate(fields[1:], fields[0], seasons="DJF", tau_max=4)
        for fields in (
            [in_units(runs[0], first), *(in_units(x, second, offset) for x in runs[1:])],
            runs,
        )
    )
    assert_same(found, expected, dict.fromkeys(("f1", "loadings", "causal_value"), 1), 1e-5)


SHORT_LIBRARY = ncs.core.ConstructedAnalogues(least_years=5)


@cache
def forced():
    return ncs.synthetic.nudged_pair(0, years=(2001, 2011), resolution=12).forced


@cache
def adjusted(**options):
    return ncs.adjust(*forced(), **options)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ridge", "analogues", "dea", "blend", "unet"])
@over_units
def test_adjust_in_other_units(method, first, second, offset):
    run = forced()
    options = {"method": method, "season": "DJF", "circulation_kind": "height"}
    options |= {"method": SHORT_LIBRARY} if method == "analogues" else {}
    options |= {"epochs": 1, "in_sample": True} if method == "unet" else {}
    changed = in_units(run.temperature, first, offset), in_units(run.circulation, second, offset)
    found = ncs.adjust(*changed, run.gmst + offset, **options)
    factors = dict.fromkeys(("dynamic", "thermodynamic_trend", "residual_area_mean"), 10.0**first)
    factors["dynamic_trend_error"] = 10.0**first
    # The network is float32, and training amplifies its rounding.
    tolerance = 1e-2 if method == "unet" else 1e-6
    assert_same(found, adjusted(**options), factors | {"r2": 1}, tolerance)
