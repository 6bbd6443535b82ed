"""The pure JAX core: arrays in, frozen results out.

Time is the leading axis and a function handles one member; an ensemble is `jax.vmap` of it.
NaN in an input means missing. A failure sets a result's `status` and makes its numbers NaN.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
