"""Judge climate models by their dynamics.

The labelled workflows are here, the traceable array functions in `netcs_jax.core`, the figures in
`netcs_jax.report` and systems with known truth in `netcs_jax.synthetic`.
"""

import lazy_loader

# `__init__.pyi` lists the names. Each loads on first use, so the core needs no xarray.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
