"""Scoring one's own method on known truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import netcs_jax as ncs

SMALL = {"n_regions": 4, "years": (1995, 2014)}


def test_region_finders_are_scored_whatever_form_they_return():
    truth = ncs.synthetic.planted_field(**SMALL).mask
    labels = truth.argmax("region").where(truth.any("region"))
    finders = {
        "mask": lambda _: truth.assign_coords(lon=(truth.lon + 180) % 360 - 180).sortby("lon").T,
        "labels": lambda _: labels.values,
        "masked": lambda _: np.ma.array(labels.fillna(0).values, mask=labels.isnull().values),
        "half": lambda _: truth[:2].values,
        "none": lambda field: np.full(field.shape[1:], -1),
        "ours": "delta_maps",
    }
    scores = ncs.score_regions(finders, seeds=[0], difficulty={"noise": [0.5, 8]}, **SMALL)
    assert_allclose(scores.overlap.sel(noise=0.5, seed=0), [1, 1, 1, 0.5, 0, 1])
    assert_allclose(scores.nmi.sel(noise=0.5, seed=0)[[0, 1, 4]], [1, 1, 0], atol=1e-12)
    assert scores.overlap.sel(noise=8, method_name="ours") < 0.2
    for no_regions in (lambda x: x.values, lambda x: x.std("time"), lambda x: x > 0):
        with pytest.raises(ncs.InputError, match=r"must return (labels|regions over)"):
            ncs.score_regions(no_regions, **SMALL)


def test_discovery_is_scored_over_seeds_and_difficulty(capsys, tmp_path):
    def everything(series, tau_max):
        return np.ones((5, 5, tau_max + 1), bool)

    options = {"n_series": 5, "steps": 200, "links_per_series": 2, "seeds": range(3)}
    levels = {"coupling": [(0.01, 0.02), (0.5, 0.6)]}
    scores = ncs.score_discovery([everything, "pcmci"], difficulty=levels, **options)
    assert "0.17 ± 0.00" in capsys.readouterr().out
    assert_allclose(scores.to_dataarray()[:, 0, 0, 0], [10 / 60, 1, 20 / 70, 1])
    weak, strong = scores.recall.sel(method_name="pcmci").mean("seed")
    assert weak < 0.3 < 0.9 < strong
    assert_allclose(ncs.report.plot_scores(scores).axes[1].lines[1].get_ydata(), [weak, strong])
    ncs.save_result(scores, tmp_path / "scores.nc")
    stored = ncs.open_result(tmp_path / "scores.nc")
    assert stored.identical(scores)
    assert "stable_var(n_series=5, steps=200" in ncs.report.summary(stored)
    assert "NaN" in ncs.report.summary(stored.where(stored.seed > 0))
    ncs.report.write_report(stored, tmp_path / "scores.html")
    with pytest.raises(ncs.InputError, match="boolean links"):
        ncs.score_discovery(lambda series, _: np.corrcoef(series.T))
    with pytest.raises(ncs.InputError, match="one argument of the world"):
        ncs.score_discovery(difficulty={"steps": [100]}, steps=200)


def test_an_adjustment_is_not_scored_on_the_cells_that_it_likes():
    def choosy(_, run):
        return np.where(run.target_lat > 50, np.nan, np.nan_to_num(run.temperature))

    with pytest.raises(ncs.InputError, match="choosy gives NaN over land"):
        ncs.score_adjustment(choosy, years=(2009, 2023), resolution=12)
