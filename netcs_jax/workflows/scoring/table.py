"""Scores as text."""

import pandas as pd
import xarray as xr


def score_table(scores: xr.Dataset) -> str:
    """The mean and standard deviation over seeds, with a row a method.

    `claimed` is the share of seeds in which `skill_low` is above zero.
    """

    def cell(values: pd.Series) -> str:
        known = int(values.count())
        text = f"{values.mean():.2f}" + f" ± {values.std():.2f}" * (known > 1) if known else "–"
        return text + f" (NaN in {len(values) - known} of {len(values)})" * (
            0 < known < len(values)
        )

    if "skill_low" in scores:
        scores = scores.assign(claimed=(scores["skill_low"] > 0).where(scores["skill"].notnull()))
    scores = scores if "method_name" in scores.dims else scores.expand_dims("method_name")
    dims = [str(dim) for dim in scores.dims if dim not in ("seed", "method_name")] + ["method_name"]
    rows = scores.to_dataframe([*dims, *{"seed"} & scores.sizes.keys()])[list(scores)]
    return rows.groupby(dims, sort=False).agg(cell).to_string()
