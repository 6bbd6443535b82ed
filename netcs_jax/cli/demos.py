"""The demos: a real workflow on synthetic files, with the truth added to its result."""

from pathlib import Path
from typing import Any

import xarray as xr

import netcs_jax as ncs


def demo(*, workflow: str, folder: Path, progress: bool, **options: Any) -> xr.Dataset:
    run = _evaluate if workflow == "evaluate" else _constrain
    result, ensemble, note = run(folder, progress, **options)
    result.attrs["synthetic"] = (
        f"The data is synthetic: pseudo-models drawn with seed {ensemble.seed}, whose dynamics "
        f"correlate {ensemble.tie:g} with their targets. It says nothing about the Earth."
    )
    return result.assign_attrs(notes=f"{result.attrs['notes']}\n{note}".strip())


def _constrain(
    folder: Path, progress: bool, models: int = 24, **options: Any
) -> tuple[xr.Dataset, Any, str]:
    ensemble = ncs.synthetic.pseudo_ensemble(models, **options)
    files = ensemble.write(folder)
    result = ncs.constrain(*files, progress=progress)
    result["truth"] = "target", [ensemble.truth[target] for target in result["target"].values]
    note = (
        "The paper's calibration widens σ when the tie is strong. For a sharper constraint, run "
        f"netcs weigh {folder.parent / 'result.nc'} {files.targets} --sigma ECS=0.5 TCR=0.5"
    )
    return result, ensemble, note


def _evaluate(
    folder: Path, progress: bool, models: int = 18, **options: Any
) -> tuple[xr.Dataset, Any, str]:
    ensemble = ncs.synthetic.family_ensemble(-(-models // 3), 3, **options)
    result = ncs.evaluate(**ensemble.write(folder), progress=progress)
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
    return result, ensemble, note
