"""Entry point of `netcs`."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence

from netcs_jax.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Bad input prints one message, writes no result and returns 1."""
    if arguments is None:
        # Imports and tracing make many lasting objects. Going through them again and again, and
        # once more at exit, takes a fifth of a short command.
        gc.set_threshold(25_000)
        atexit.register(gc.freeze)
        warnings.formatwarning = lambda message, *_, **__: f"netcs: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = vars(parser(sys.argv if arguments is None else arguments).parse_args(arguments))
    if "select" in options:
        pairs = options["select"]
        options["select"] = {
            key: [x for k, names in pairs if k == key for x in names] for key, _ in pairs
        }
    command = options.pop("command")
    # Imported only now, so that help and usage errors need not wait for JAX.
    try:
        if command == "inspect":
            from netcs_jax.data.archive.inventory import inspect

            print(found := inspect(progress=not options.pop("quiet", False), **options))
            return int(bool(found.problems))
        if command == "report":
            from netcs_jax.cli.output import redraw

            redraw(**options)
        else:
            from netcs_jax.cli.workflows import run

            run(command, **options)
    except BrokenPipeError:
        # The reader has left, as `head` does; the files are written by then.
        return 0
    except (ValueError, OSError) as error:
        print(f"netcs: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("netcs: interrupted; no file is replaced or left unfinished", file=sys.stderr)
        return 130
    return 0
