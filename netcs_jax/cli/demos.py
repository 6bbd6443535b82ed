"""The demos: a real workflow on synthetic files, with the truth added to its result."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import xarray as xr

import netcs_jax as ncs
from netcs_jax.errors import InputError
from netcs_jax.workflows.scoring.adjustment import against_truth
from netcs_jax.writing import staged

_ENSEMBLE_OPTIONS = {
    "models": "--models",
    "n_members": "--members",
    "tie": "--tie",
    "weighting": "--weighting",
}


def demo(
    *, workflow: str, folder: Path, overwrite: bool, progress: bool, **options: Any
) -> xr.Dataset:
    for name, flag in (
        _ENSEMBLE_OPTIONS if workflow == "adjust" else {"method": "--method"}
    ).items():
        if name in options:
            raise InputError(f"{flag} does not apply to the demo of {workflow}")
    run = {"constrain": _constrain, "evaluate": _evaluate, "adjust": _adjust}[workflow]

    def saved(write: Callable[[Path], Any]) -> Any:
        """What `write` returns, with its files in the demo's folder."""
        with staged(folder, overwrite) as scratch:
            files = write(scratch)
        return jax.tree.map(
            lambda x: folder / x.relative_to(scratch) if isinstance(x, Path) else x, files
        )

    result, source, note = run(saved, progress, **options)
    result.attrs["synthetic"] = f"The data is synthetic: {source}. It says nothing about the Earth."
    return result.assign_attrs(notes=f"{result.attrs['notes']}\n{note}".strip())


def _drawn(ensemble: Any) -> str:
    return (
        f"pseudo-models drawn with seed {ensemble.seed}, whose dynamics correlate "
        f"{ensemble.tie:g} with their targets"
    )


def _constrain(
    saved: Callable, progress: bool, models: int = 24, weighting: str = "netcs", **options: Any
) -> tuple[xr.Dataset, str, str]:
    ensemble = ncs.synthetic.pseudo_ensemble(models, **options)
    files = saved(ensemble.write)
    result = ncs.constrain(*files, weighting=weighting, cache=False, progress=progress)
    result["truth"] = "target", [ensemble.truth[target] for target in result["target"].values]
    return result, _drawn(ensemble), ""


def _evaluate(
    saved: Callable, progress: bool, models: int = 18, weighting: str = "climwip", **options: Any
) -> tuple[xr.Dataset, str, str]:
    ensemble = ncs.synthetic.family_ensemble(-(-models // 3), 3, **options)
    result = ncs.evaluate(
        **saved(ensemble.write), weighting=weighting, cache=False, progress=progress
    )
    fidelity = ensemble.models["fidelity"]
    result["truth"] = (
        "target",
        [ensemble.expected_change(float(fidelity[result["model_f1"].idxmax().item()]))],
    )
    r = fidelity.corr(result["model_f1"].to_series())
    note = (
        "The true families are those in the models' names. F1 correlates "
        f"{r:.2f} with the share of the world's links that a model truly has."
    )
    return result, _drawn(ensemble), note


def _adjust(
    saved: Callable, progress: bool, method: Sequence[str] = ("blend", "ridge"), seed: int = 0
) -> tuple[xr.Dataset, str, str]:
    earlier, pair = (ncs.synthetic.nudged_pair(seed, run) for run in range(2))
    train, files = saved(
        lambda x: (earlier.forced.write(x / "train"), pair.forced.write(x / "run"))
    )
    result = ncs.adjust(*files, method=method, season="JJA", train=train, progress=progress)
    result = ncs.with_truth(result, pair)
    scores = against_truth(result).sel(protocol="circulation").to_dataframe()
    listed = "; ".join(
        f"{name} R² {row['r2']:.2f}, slope {row['slope']:.2f}" for name, row in scores.iterrows()
    )
    note = f"Dynamic trends over land against those of the unforced twin: {listed}."
    return result, f"a forced run drawn with seed {seed}, whose twin gives the truth", note
