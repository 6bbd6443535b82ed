"""What a user can say of a file that does not say it itself: its level, and its time's units."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from netcs_jax.errors import InputError

LEVEL_NAMES = {"lev", "level", "levels", "plev", "pressure", "pressure_level", "isobaricinhpa"}
_MOST_HECTOPASCALS = 1100


def scalar_levels(field: xr.DataArray) -> list[float]:
    return [float(x) for name, x in field.coords.items() if str(name).lower() in LEVEL_NAMES]


@dataclass(frozen=True)
class Repairs:
    """An `Edit` that chooses a pressure level in hPa, and dates a time axis that has no units."""

    level: int | float | np.number | None = None
    time_units: str | None = None
    has_levels: bool = True

    def __call__(self, dataset: xr.Dataset) -> xr.Dataset:
        dataset = self._dated(dataset)
        return self._at_level(dataset) if self.has_levels else dataset

    def _dated(self, dataset: xr.Dataset) -> xr.Dataset:
        name = next((name for name in dataset.coords if str(name).lower() == "time"), None)
        if name is None or dataset[name].dtype.kind not in "iuf":
            return dataset
        if self.time_units is None:
            raise InputError(
                "its time axis has no units; give them with time_units (--time-units), such as "
                "'hours since 0001-01-01'"
            )
        time = dataset[name].assign_attrs(units=self.time_units).variable
        try:
            dates = xr.coders.CFDatetimeCoder(use_cftime=True).decode(time).load()
        except ValueError as error:
            raise InputError(f"its time axis cannot be in {self.time_units!r}") from error
        return dataset.assign_coords({name: dates})

    def _at_level(self, dataset: xr.Dataset) -> xr.Dataset:
        for name in [name for name in dataset.coords if str(name).lower() in LEVEL_NAMES]:
            levels = np.atleast_1d(dataset[name].values).astype(float)
            levels = levels / 100 if levels.max() > _MOST_HECTOPASCALS else levels
            listed = ", ".join(f"{level:g}" for level in levels)
            if self.level is None and len(levels) > 1:
                raise InputError(
                    f"it has several pressure levels ({listed} hPa); "
                    "choose one with level (--level)"
                )
            if self.level is not None:
                wanted = self.level / 100 if self.level > _MOST_HECTOPASCALS else self.level
                if not (found := np.isclose(levels, wanted, atol=0.01)).any():
                    raise InputError(f"it has no level at {wanted:g} hPa, only {listed}")
                dataset = dataset.isel(dict.fromkeys(dataset[name].dims, found.argmax()))
        return dataset
