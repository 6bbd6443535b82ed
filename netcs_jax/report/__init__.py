"""Figures, summary and HTML page, drawn from a result Dataset alone.

Each `plot_*` function returns a Matplotlib figure; save it with `.savefig("name.pdf")`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
