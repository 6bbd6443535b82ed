"""`python -m netcs_jax` is `netcs`."""

import sys

from netcs_jax.cli.commands import main

if __name__ == "__main__":
    sys.exit(main())
