"""Signed predictors: the members' numbers, and the observed ones with their error."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from netcs_jax.data.tables.reading import Table, name_key
from netcs_jax.errors import InputError

_SPREAD = r"(standard[ _-]?)?(error|err|uncertainty|spread|sd|se|std|stdev|deviation|sigma|σ)"
_OBSERVED = r"obs(erved|ervations?)?"
_ERROR_ROW = rf"(?:{_OBSERVED}[\W_]*)?{_SPREAD}\W*"
# Any other ending could mean an error, which must never be averaged in as an observation.
_OBSERVED_ROW = rf"{_OBSERVED}([\W_]*\d{{1,3}}|[ _-]by[ _-].+)?"
_RESERVED = rf"{_OBSERVED}([\W_\d].*)?"


class Signed(NamedTuple):
    """Predictors of one kind, with NaN for missing."""

    names: list[str]
    values: np.ndarray
    """[member, predictor]"""
    observed: np.ndarray
    error: np.ndarray
    """The covariance of the error of `observed`."""

    @staticmethod
    def of(names: list[str], values: np.ndarray, records: np.ndarray) -> "Signed":
        """From `records[reference or realisation, predictor]`, whose spread is their error."""
        values, records = (np.reshape(x, (-1, len(names))) for x in (values, records))
        kept = np.isfinite(records).all(axis=0)
        records = records[:, kept]
        rest = records - records.mean(axis=0)
        error = rest.T @ rest / max(len(records) - 1, 1)
        return Signed(np.array(names)[kept].tolist(), values[:, kept], records.mean(axis=0), error)

    def take(self, rows: np.ndarray) -> "Signed":
        """A row of −1 is a member that has none."""
        return self._replace(values=np.where(rows[:, None] < 0, np.nan, self.values[rows]))


def has_observations(table: Table) -> bool:
    return any(re.fullmatch(_RESERVED, name_key(name)) for name in table.labels["model"])


def split_predictors(table: Table) -> tuple[pd.DataFrame, dict[str, Signed]]:
    """The labels of the models' rows, and each column as a kind of its own."""
    names = table.labels["model"].map(name_key)
    stated = names.str.fullmatch(_ERROR_ROW)
    seen = names.str.fullmatch(_OBSERVED_ROW) & ~stated
    for line in names.index[names.str.fullmatch(_RESERVED) & ~seen & ~stated][:1]:
        raise InputError(
            f"what is {names[line]!r} on line {line}? Name an observation 'observed' or "
            "'observed by NAME', and its standard deviation 'observed error'"
        )
    if stated.sum() > 1:
        raise InputError(f"the lines {names.index[stated].tolist()} each state the observed error")
    found = {}
    for name, column in table.numbers.items():
        if np.isinf(column).any():
            raise InputError(f"{name} is infinite on line {column.abs().idxmax()}")
        records, spread = column[seen].dropna().to_numpy(), column[stated].dropna().to_numpy()
        if not len(records):
            raise InputError(f"{name} has no value in a row named 'observed'")
        if (len(records) == 1 and not len(spread)) or (spread < 0).any():
            raise InputError(
                f"the error of the observed {name} is missing or negative. Give its standard "
                "deviation in a row named 'observed error', or several observed rows"
            )
        if column[~seen & ~stated].nunique() < 2:
            raise InputError(f"{name} does not differ between the models")
        signed = Signed.of([str(name)], column[~seen & ~stated].to_numpy(), records)
        found[name_key(name)] = signed._replace(error=signed.error + np.sum(spread**2))
    return table.labels[~seen & ~stated], found
