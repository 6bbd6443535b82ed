"""Settings and data that `tests/` and `verification/` share."""

import gc
import importlib
import os
import pkgutil
from pathlib import Path

import hypothesis
import jax
import pytest

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

# No deadline: a first example compiles. Pass --hypothesis-profile=deep for fresh, longer searches.
_SHARED = {"deadline": None, "suppress_health_check": [hypothesis.HealthCheck.too_slow]}
hypothesis.settings.register_profile("quick", max_examples=15, derandomize=True, **_SHARED)
hypothesis.settings.register_profile("deep", max_examples=200, derandomize=False, **_SHARED)
# For planted faults, where any failing example will do.
hypothesis.settings.register_profile(
    "first",
    hypothesis.settings.get_profile("quick"),
    phases=["explicit", "generate"],
    report_multiple_bugs=False,
)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--unoptimised", action="store_true", help="compile quickly, to slower code")


def pytest_configure(config):
    if config.getoption("--unoptimised"):
        # XLA aborts on a flag that it does not know, and the second is known to be in 0.10.
        flags = ["--xla_backend_optimization_level=0", "--xla_cpu_use_fusion_emitters=false"]
        os.environ["XLA_FLAGS"] = " ".join(flags[: 1 + jax.__version__.startswith("0.10.")])


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory):
    """Shares compiled code between this run's workers and the processes that they start."""
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "compiled"
    os.environ["NETCS_CACHE"] = str(folder.with_name("cache"))
    settings = {
        "jax_compilation_cache_dir": os.environ.get("JAX_COMPILATION_CACHE_DIR", str(folder)),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(scope="session", autouse=True)
def same_examples_in_any_order():
    """Hypothesis draws on the constants of the modules that are loaded, so load them all."""
    import netcs_jax

    for module in pkgutil.walk_packages(netcs_jax.__path__, "netcs_jax."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


@pytest.fixture(autouse=True)
def room_for_compiled_code():
    """Linux allows a process 65,530 memory maps, and each compiled kernel keeps three."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("NETCS_DATA", Path(__file__).parent / "../shared/data"))
    if not folder.is_dir():
        pytest.skip("the reference data is absent; point NETCS_DATA at it")
    return folder


@pytest.fixture(scope="session")
def world():
    """A small ensemble. One shape for all tests, since compiling dominates their time."""
    from netcs_jax import synthetic

    return synthetic.pseudo_ensemble(8, 2, n_regions=4, years=(1995, 2014), resolution=6)


@pytest.fixture(scope="session")
def constrained(world):
    import netcs_jax as ncs

    return ncs.constrain(world.members(), world.reference(), world.targets, period=world.years)


@pytest.fixture(scope="session")
def families():
    from netcs_jax import synthetic

    return synthetic.family_ensemble(4, 3, 2, n_modes=10, years=(2003, 2014))


@pytest.fixture(scope="session")
def evaluated(families, tmp_path_factory):
    import netcs_jax as ncs

    return ncs.evaluate(**families.write(tmp_path_factory.mktemp("families")), tau_max=4)
