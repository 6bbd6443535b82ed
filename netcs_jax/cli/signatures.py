"""A workflow's parameters, read from its source so that help need not wait for JAX."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).parents[1]
# Its other lines are indented further.
_ENTRY = re.compile(r"^    (\w[\w, ]*): (.*(?:\n {8}.*)*)", re.MULTILINE)


class Parameter(NamedTuple):
    name: str
    annotation: str
    default: Any
    """`...` where there is none."""
    help: str


def parameters(function: str) -> Iterator[Parameter]:
    """Those of a public function, or of one in `cli.workflows`."""
    given = _definition(function).args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    for each, default in zip(given.args + given.kwonlyargs, defaults, strict=True):
        annotation = ast.unparse(each.annotation or each).removesuffix(" | None")
        value = ... if default is None else ast.literal_eval(default)
        yield Parameter(each.arg, annotation, value, _help(function, each.arg))


def _help(function: str, name: str) -> str:
    """The first sentence of its entry in the docstring, or of the entry that this refers to."""
    entries = _ENTRY.findall(ast.get_docstring(_definition(function)) or "")
    text = next((text for names, text in entries if name in names.split(", ")), "")
    sentence = " ".join(text.split()).split(". ")[0].rstrip(".").replace("`", "")
    return _help(sentence[4:], name) if sentence.startswith("see ") else sentence


@cache
def _definition(function: str) -> ast.FunctionDef:
    exports = (x for x in _statements("__init__.pyi") if isinstance(x, ast.ImportFrom))
    homes = {alias.name: str(each.module) for each in exports for alias in each.names}
    found = _statements(homes.get(function, "cli.workflows").replace(".", "/") + ".py")
    return next(x for x in found if isinstance(x, ast.FunctionDef) and x.name == function)


def _statements(file: str) -> list[ast.stmt]:
    return ast.parse((_PACKAGE / file).read_bytes()).body
