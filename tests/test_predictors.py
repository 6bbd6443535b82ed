"""What a best estimate is given: tables of predictors, long tables of targets, and families."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import netcs_jax as ncs
from netcs_jax import core
from netcs_jax.data.tables.distances import read_predictors
from netcs_jax.data.tables.families import families_of
from netcs_jax.workflows.constraints.headline import Regressors
from netcs_jax.workflows.constraints.targets import read_targets
from tests.test_weigh import WORLD

VALUES = WORLD.distances.tied_value.to_dataframe().rename(columns={"member_model": "model"})
OBSERVED = WORLD.distances.reference_tied_value.item()


def with_rows(table, **rows):
    added = pd.DataFrame({"model": list(rows), "tied_value": list(rows.values())})
    return pd.concat([table.reset_index(), added])


def test_families_come_from_the_user_then_the_table_then_the_names():
    models = ["KACE-1-0-G", "access1.0", "GISS-E2-1-G-p3", "CESM3", "MIROC6", "New-1", "New-2"]
    found, note = families_of(models, {"miroc6": "HADAM"})
    assert found.tolist() == ["HadAM", "HadAM", "UCLA GCM", "CCM", "HadAM", "NEW", "NEW"]
    assert not note
    found, note = families_of([f"Model-{at}" for at in range(9)], {})
    assert len(set(found)) == 9
    assert "each counts as its own" in note


def test_the_packaged_families_are_the_published_ones(data):
    table = pd.read_csv(data / "published/kuma_families.csv")
    assert families_of(table.model.tolist(), {})[0].tolist() == table.family.tolist()


def test_long_tables_of_targets_equal_wide_ones():
    wide = WORLD.targets.assign(TCR=WORLD.targets["ECS"] / 2)
    long = wide.rename(columns=str.lower).melt(var_name="Quantity", ignore_index=False)
    pd.testing.assert_frame_equal(
        read_targets(long).table, wide, check_index_type=False, check_column_type=False
    )
    rows = [long.assign(member=at, value=long.value + at / 10) for at in (-1, 1)]
    assert_allclose(read_targets(pd.concat(rows)).table, wide)
    years = pd.concat([long.assign(year=2000 + at, value=at * long.value) for at in (1, 3)])
    assert_allclose(read_targets(years).fields["TCR"].sel(year=2003), 3 * wide["TCR"])
    mixed = wide[["ECS"]].rename(columns={"ECS": "change"}).assign(exp=["ssp245", "ssp585"] * 15)
    assert read_targets(mixed).table.count().to_dict() == {"ssp245": 15, "ssp585": 15}
    with pytest.raises(ncs.InputError, match="is -1, which is impossible"):
        read_targets(pd.concat([rows[0].assign(value=-1), rows[1]]))
    with pytest.raises(ncs.InputError, match="AAA-1 is listed more than once"):
        read_targets(pd.concat([long, long[:1]]))


def test_published_warming_by_member_scenario_and_period(data):
    table = read_targets(data / "published/cmip6_warming.csv").table
    rows = pd.read_csv(data / "published/cmip6_warming.csv").query("model == 'CanESM5'")
    expected = rows.query("exp == 'ssp585' and period == '2081-2100'")["mean"].mean()
    assert table.loc["CanESM5", "ssp585 2081-2100"] == pytest.approx(expected)


def test_a_table_of_predictors_gives_what_a_dataset_does():
    table = with_rows(VALUES, **{"Observed": OBSERVED, "observed error": 0})
    expected = ncs.weigh(WORLD.distances, WORLD.targets, diagnostics="tied", resamples=0)
    bare = WORLD.distances.drop_vars("reference_tied_value")
    for found in (
        ncs.weigh(table, WORLD.targets, resamples=0),
        ncs.weigh(bare, WORLD.targets, predictors=table[::-1], diagnostics="tied", resamples=0),
    ):
        assert_allclose(found.best_estimate, expected.best_estimate)
        assert_allclose(found.perfect_model, expected.perfect_model)


def test_predictors_whose_names_open_alike_are_each_named_when_outside():
    table = with_rows(VALUES, **{"observed": 0, "observed error": 0})
    table["ratio of a"] = table["tied_value"].mask(table.model.to_numpy() == "observed", 99)
    found = read_predictors(table.rename(columns={"tied_value": "ratio of b"}).iloc[:, ::-1])
    kinds = {name: each.signed for name, each in found.diagnostics.items()}
    model = np.unique(found.model, return_inverse=True)[1]
    assert Regressors(kinds, list(kinds)).outside(model, model >= 0) == ["ratio of a"]


def test_a_regression_refuses_more_models_than_members():
    evidence = core.Evidence(np.arange(4, 9), predictors=core.Predictors.of(np.eye(5, 1)))
    with pytest.raises(ValueError, match="9 models need as many members"):
        core.Regression().fit(evidence, np.arange(9.0))


def test_observed_rows_and_a_stated_error_add_up():
    table = with_rows(VALUES, **{"obs 1": 1, "Observed by B": 3, "SD": 1})
    signed = read_predictors(table).diagnostics["tied_value"].signed
    assert_allclose([signed.observed[0], signed.error[0, 0]], [2, 3])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({}, "no value in a row named"),
        ({"observed": 1, "observed s.d.": 1}, "what is 'observed s.d.'"),
        ({"observed": 1, "std": 1}, "row named 'observed error'"),
    ],
)
def test_a_table_of_predictors_must_say_what_is_observed(rows, cause):
    with pytest.raises(ncs.InputError, match=cause):
        read_predictors(with_rows(VALUES, **rows))


@pytest.mark.slow
def test_the_regression_is_a_weighting_like_any_other(tmp_path):
    found = ncs.weigh(WORLD.distances, WORLD.targets, weighting=core.Regression(penalty=30.0))
    usual = ncs.weigh(WORLD.distances, WORLD.targets, weighting="regression")
    for result in (found, usual):
        assert_allclose(result.estimate[:, 1], result.regression_estimate)
        assert_allclose(result.weight.dot(result.target_value, "model"), result.estimate[:, 1, 0])
        assert_allclose(result.perfect_model[0, 1], result.perfect_model[0, 3])
    assert found.skill < usual.skill
    ncs.report.write_report(usual, tmp_path / "report.html")
    scores = ncs.score_weighting("regression", WORLD.distances, WORLD.targets, show=False)
    assert_allclose(scores.skill[0, 0, 0], usual.skill)


def test_a_graph_of_chance_keeps_d_ace_out_of_the_best_estimate(world, constrained):
    assert constrained.graph_chance < 0.01
    chance = constrained.assign(graph_chance=0.4)
    names = "d_ace", "d_ace_by_reference", "pairwise_d_ace", "ace"
    shuffled = chance.assign({x: chance[x].copy(data=chance[x].values[::-1]) for x in names})
    first, second = (ncs.weigh(x, world.targets, resamples=0) for x in (chance, shuffled))
    assert_allclose(first.best_skill, second.best_skill)
    assert_allclose(first.best_estimate, second.best_estimate)
    assert not np.allclose(first.estimate, second.estimate)


@pytest.mark.slow
def test_the_papers_other_distances_and_each_references_weights(world, tmp_path):
    members, references = world.members(), [world.reference(record) for record in (1, 2)]
    options = {"period": world.years, "diagnostics": ["d_nmi", "d_f1"], "resamples": 0}
    result = ncs.constrain(members, references, **options)
    own = [
        ncs.find_regions(ncs.anomalies(x, detrend=True))["mask"].values.reshape(
            -1, result.valid.size
        )
        for x in (members[3], references[1])
    ]
    assert_allclose(
        result.d_nmi_by_reference[3, 1], core.d_nmi(*own, valid=result.valid.values.ravel())
    )
    signals = (
        x.sel(region=result.node).values
        for x in (result.member_signal[3], result.reference_signal[1])
    )
    assert_allclose(result.d_f1_by_reference[3, 1], core.d_f1(*map(core.PCMCI(3), signals)))
    assert_allclose(result.wwd_by_region.weighted(result.strength).mean("region"), result.wwd)
    second = {x: result[f"{x}_by_reference"][:, 1].drop_vars("reference") for x in ("wwd", "d_ace")}
    both, alone = (ncs.weigh(x, world.targets, resamples=0) for x in (result, xr.Dataset(second)))
    assert_allclose(both.weight_by_reference[:, 1], alone.weight)
    ncs.report.write_report(both, tmp_path / "weights.html")
    earlier = ncs.constrain(members[:-2], references, **options)
    xr.testing.assert_allclose(ncs.score(members[-2:], earlier), result)
    ncs.report.write_report(result, tmp_path / "report.html")
