"""The error that bad input raises."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import TracebackType

_MOST_LISTED = 20


class InputError(ValueError):
    """Input that cannot give a right answer. The message names the file or member and the cause."""


@contextmanager
def naming(culprit: str) -> Iterator[None]:
    """Put the name of the file or member at fault before any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{culprit}: {error}") from error.__cause__


class Problems:
    """Gathers the `InputError` of each `with` block, so that all are told at once."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if isinstance(error, InputError):
            self.add(str(error))
        return isinstance(error, InputError)

    def add(self, message: str) -> None:
        self.messages.append(message)

    def refuse(self) -> None:
        """Raise one error for all of them, if there are any."""
        found = list(dict.fromkeys(self.messages))
        if len(found) == 1:
            raise InputError(found[0])
        if found:
            more = [f"… and {len(found) - _MOST_LISTED} more"] * (len(found) > _MOST_LISTED)
            raise InputError("\n- ".join([f"{len(found)} problems:", *found[:_MOST_LISTED], *more]))


def some(names: Iterable[object], most: int = 4) -> str:
    """The first few of `names` in order, for a message."""
    listed = sorted(map(str, names))
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more or "none"


def require_within(size: int, limit: int, what: str, bytes_each: int, remedy: str) -> None:
    """Refuse a size past its limit, with the memory that it would need."""
    if size > limit:
        raise InputError(
            f"{size:,} {what} are past the limit of {limit:,}, and would need "
            f"{size * bytes_each / 1e9:,.1f} GB; {remedy}"
        )
