"""The package as a user imports it: layers, plain errors, and the manual's examples."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import netcs_jax as ncs
from verification.faults import FAULTS, places_of

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "core": set(),
    "data": {"errors", "writing"},
    "execution": {"data", "errors", "writing"},
    "workflows": {"core", "data", "errors", "execution", "synthetic"},
    "report": {"workflows", "writing"},
}


def run_python(code, folder=None):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def imports(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_run_one_way(layer):
    names = list(imports(ROOT / "netcs_jax" / layer))
    assert {name.split(".")[1] for name in names if name.startswith("netcs_jax.")} <= {
        layer,
        *MAY_IMPORT[layer],
    }


def test_the_oracle_is_never_imported():
    names = [*imports(ROOT / "netcs_jax"), *imports(ROOT / "synthetic")]
    assert names
    assert not [name for name in names if name.startswith("tigramite")]


def test_the_core_is_light_and_its_errors_need_no_type_checker():
    run_python(
        """
import sys, numpy as np, pytest
import netcs_jax.cli.commands
assert "jax" not in sys.modules
from netcs_jax import core
import jax
assert not {"xarray", "matplotlib", "pandas", "dask"} & set(sys.modules)
assert not jax.config.jax_enable_x64
netcs_jax.constrain, netcs_jax.evaluate, netcs_jax.adjust
assert not {"matplotlib", "distributed"} & set(sys.modules)
x = np.zeros((50, 3))
for call, cause in [
    (lambda: core.pcmci(x[:, 0], tau_max=1), "series must have shape"),
    (lambda: core.pcmci(x.T, tau_max=1), "Too few samples"),
    (lambda: core.pcmci(x, tau_max=1, tau_min=2), "tau_max must be"),
    (lambda: core.pcmci(x, tau_max=1, alpha=5), "alpha must lie"),
    (lambda: core.pcmci(x, tau_max=1, keep=np.ones(49, bool)), "keep must have shape"),
    (lambda: core.pcmci(x, tau_max=1, keep=np.arange(50)), "keep must be boolean"),
    (lambda: core.causal_effects(x, np.ones((2, 2, 2), bool)), "links must have shape"),
    (lambda: core.weighted_quantile([1, 2], [1, 1], 50), "q must lie"),
    (lambda: core.weighted_quantile([1, 2], [1], 0.5), "weights must have shape"),
    (lambda: core.wasserstein(x, x), "a must have shape"),
    (lambda: core.pcmci(x, tau_max=1, fdr="no"), "fdr must be bool"),
    (lambda: core.pcmci(x, tau_max=True), "tau_max must be int"),
    (lambda: core.pcmci(x, tau_max=1, alpha="0.05"), "alpha must be numbers"),
    (lambda: core.anomalies(x, detrend="False"), "detrend must be bool"),
    (lambda: core.model_means(x[:2], np.array([0.0, 0.9]), n_models=2), "model must be whole"),
    (lambda: core.find_seeds(x, np.zeros((3, 1)), 0.5), "neighbours must be whole"),
    (lambda: core.year_folds(np.arange(9) / 2), "year must be whole"),
    (lambda: jax.jit(lambda y: core.fit_line(y, 1j * y[:, 0]))(x), "x must be real"),
]:
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
import pandas as pd
noise = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)))
assert core.pcmci(noise, tau_max=np.int64(1), fdr=np.True_, keep=[True] * 50).ok
assert core.weighted_quantile([1, 2, 9], noise[0][:3] != noise[0][2], 0.5) == 1.5
"""
    )


@pytest.mark.slow
def test_the_examples_in_the_manual_run(tmp_path):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert "ECS from" in run_python("\n".join(examples), tmp_path)


def test_every_planted_fault_still_has_its_place():
    for name, fault in FAULTS.items():
        assert len(places_of(fault)) == 1, name


def test_the_manual_names_the_whole_api_and_its_links_lead_somewhere():
    text = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("api.md", "core.md"))
    functions = [name for name in ncs.core.__all__ if name.islower()]
    names = {*ncs.__all__, *ncs.report.__all__, *functions}
    assert not names - set(re.findall(r"`(\w+)", text))
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"]:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
