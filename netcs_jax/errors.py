"""The error that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot give a right answer. The message names the file or member and the cause."""


@contextmanager
def naming(culprit: str) -> Iterator[None]:
    """Put the name of the file or member at fault before any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{culprit}: {error}") from error.__cause__
