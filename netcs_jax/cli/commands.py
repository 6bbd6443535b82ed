"""Entry point of `netcs`."""

import sys
from collections.abc import Sequence

from netcs_jax.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Bad input prints one message, writes no result and returns 1."""
    options = vars(parser().parse_args(arguments))
    # Only now, so that help and usage errors need not wait for JAX.
    from netcs_jax.cli.workflows import run

    try:
        run(options.pop("command"), **options)
    except (ValueError, OSError) as error:
        print(f"netcs: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
