"""Which models are kin, by the descent of their atmospheric code.

`kuma_families.csv` is from Kuma, Bender and Jönsson (2023), and is in the public domain (CC0).
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd

from netcs_jax.data.tables.reading import name_key

_LEAST_FAMILIES = 3


def families_of(models: Sequence[str], given: Mapping[str, str]) -> tuple[np.ndarray, str]:
    """Each model's family, and a note on those that were guessed.

    The user's come first, by `name_key`, and then the table's. A model that neither has joins the
    listed models of its stem if those are of one family, and else the others of its stem.
    """
    listed, by_stem = _published()
    spelling = {family.upper(): family for family in listed.values()}
    own = [given.get(name_key(model), "") for model in models]
    known = [spelling.get(x, x) or listed.get(_key(m)) for x, m in zip(own, models, strict=True)]
    known = [x or by_stem.get(name_stem(m)) for x, m in zip(known, models, strict=True)]
    found = [x or name_stem(m) for x, m in zip(known, models, strict=True)]
    largest = max(map(found.count, set(found)))
    if all(known) or (len(set(found)) >= _LEAST_FAMILIES and largest <= len(found) - 3):
        return np.array(found), ""
    note = (
        "The models' names do not tell their families, so each counts as its own. If some are "
        "related, name them in a family column of the targets."
    )
    return np.array([x or m for x, m in zip(known, models, strict=True)]), note


def name_stem(model: str) -> str:
    """The letters that open a name, so that NorESM2-LM and NorCPM1 are both NOR."""
    letters = re.split(r"[\d\W_]", model.strip().upper())[0] or model
    return re.sub(r"(?<=...)(ESM|CPM|CM|GEM)$", "", letters)


def _key(model: str) -> str:
    """ACCESS1.0 and access1-0 are one model, and so are its physics variants."""
    return re.sub(r"[-_ ]p\d+$|[\W_]", "", name_key(model))


@cache
def _published() -> tuple[dict[str, str], dict[str, str]]:
    """The families by model, and by the stems whose latest models are all of one."""
    with (
        files("netcs_jax.data.tables").joinpath("kuma_families.csv").open(encoding="utf-8") as file
    ):
        table = pd.read_csv(file)
    table["stem"] = table["model"].map(name_stem)
    latest = table[table["era"] == table.groupby("stem")["era"].transform("max")]
    stems = latest.groupby("stem")["family"].unique()
    by_stem = {str(stem): found[0] for stem, found in stems.items() if len(found) == 1}
    return dict(zip(table["model"].map(_key), table["family"], strict=True)), by_stem
