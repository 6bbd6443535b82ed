"""Where finished work and compiled code are kept. Imports nothing heavy."""

import os
from pathlib import Path

from platformdirs import user_cache_path

CacheOption = bool | str | os.PathLike
"""A folder, True for the usual one, or False for none."""


def cache_folder(option: CacheOption) -> Path | None:
    """The usual folder is that in NETCS_CACHE, else the user's cache. "off" there means none."""
    if option is True:
        option = os.environ.get("NETCS_CACHE") or user_cache_path("netcs_jax")
    return None if isinstance(option, bool) or option == "off" else Path(option).expanduser()
