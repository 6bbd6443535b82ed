"""The one place that writes: files appear whole, and replace nothing unasked and no input."""

import filecmp
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

from netcs_jax.errors import InputError

_SCRATCH = ".writing-"
_OUTPUTS: ContextVar[list[Path]] = ContextVar("outputs")


@contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all are whole.

    A file that is there with the same bytes counts as written, and not as replaced.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=_SCRATCH) as scratch:
            yield Path(scratch)
            files = (path for path in Path(scratch).rglob("*") if path.is_file())
            moves = {folder / path.relative_to(scratch): path for path in files}
            changed = [x for x in moves if not (x.is_file() and filecmp.cmp(x, moves[x], False))]
            require_free(changed, overwrite)
            for path in changed:
                path.parent.mkdir(parents=True, exist_ok=True)
                moves[path].replace(path)
    # NetCDF reports a full disk as a RuntimeError.
    except RuntimeError as error:
        shown = folder.parent if folder.name.startswith(_SCRATCH) else folder
        raise OSError(f"{shown} cannot be written; is the disk full? ({error})") from error


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is whole."""
    with staged(Path(path).parent, overwrite=True) as scratch:
        yield scratch / Path(path).name


def require_free(paths: Iterable[Path], overwrite: bool) -> None:
    for path in paths:
        if path.is_dir() or (os.path.lexists(path) and not overwrite):
            remedy = "" if path.is_dir() else "pass overwrite (--overwrite), or "
            raise FileExistsError(f"{path} exists; {remedy}write elsewhere (--out)")


@contextmanager
def as_outputs(paths: Iterable[Path]) -> Iterator[None]:
    """While these files are to be replaced, none of them can be read."""
    token = _OUTPUTS.set([path for path in paths if path.exists()])
    try:
        yield
    finally:
        _OUTPUTS.reset(token)


def require_no_output(path: str | os.PathLike) -> None:
    """Every reader asks this, so an input is known under any name or link."""
    if any(output.samefile(path) for output in _OUTPUTS.get([])):
        raise InputError(f"{path} is an input, and would be replaced; choose another --out")
