"""The command line's grammar. Options, their help and their defaults are the workflows' own."""

import argparse
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from netcs_jax.cli.signatures import Parameter, parameters

_COMMANDS = {
    "inspect": ("list the runs in an archive, and every problem with them", ["inspect"]),
    "regions": (
        "find δ-MAPS regions and their network in one monthly field",
        ["regions", "find_regions"],
    ),
    "constrain": ("score an ensemble against observations and weigh its models", ["constrain"]),
    "evaluate": ("compare the causal networks of an ensemble and of observations", ["evaluate"]),
    "adjust": ("split temperature trends into circulation and thermodynamics", ["adjust"]),
    "weigh": ("turn distances into weights and constrained estimates", ["weigh"]),
    "project": ("constrain each scenario's warming by the observed trends", ["project"]),
    "demo": ("write synthetic files, run a workflow on them, and show the truth", []),
    "report": ("print the summary of a stored result, and draw its report again", []),
}


def _selection(text: str) -> tuple[str, list[str]]:
    facet, _, names = text.partition("=")
    if not names:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not of the form experiment=historical,ssp585"
        )
    return facet, names.split(",")


def _widths(text: str) -> tuple[str, list[float]]:
    target, _, widths = text.rpartition("=")
    try:
        return target, [float(width) for width in widths.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form ECS=0.32,0.31") from None


_LIST: dict[str, Any] = {"action": "extend", "nargs": "+"}
_BY_ANNOTATION: dict[str, dict[str, Any]] = {
    "bool": {"action": "store_true"},
    "Whole": {"type": int, "metavar": "N"},
    "Number": {"type": float, "metavar": "X"},
    "Number | Sequence[Number]": {"type": float, "nargs": "+", "metavar": "X"},
    "Years": {"type": int, "nargs": 2, "metavar": ("FIRST", "LAST")},
    "Sequence[Years]": {"type": int, "nargs": 4, "metavar": "YEAR"},
    "Source | Ensemble": {"nargs": "+"},
    "Selector": {"action": "append", "type": _selection, "metavar": "FACET=NAME,…"},
    "Shares": {**_LIST, "metavar": "NAME[=SHARE]"},
    "Sigma": {**_LIST, "type": _widths, "metavar": "TARGET=σ,σ"},
    "Methods": {**_LIST, "metavar": "NAME"},
    "Kind": {"choices": ("pressure", "height", "streamfunction", "other")},
}
_BY_NAME: dict[str, dict[str, Any]] = {
    "field": {"nargs": "+"},
    "area": {"nargs": "+", "metavar": "MAP | SOUTH NORTH WEST EAST"},
    "references": {**_LIST, "metavar": "SOURCE"},
    "latitudes": {"type": float, "nargs": 2, "metavar": ("SOUTH", "NORTH")},
    "components": {"type": int, "nargs": "+", "metavar": "N"},
    "circulation": {"nargs": "+"},
    "circulation_variable": {**_LIST, "metavar": "NAME"},
    "members": {"choices": ("pooled", "apart")},
    "train": {"action": "append", "nargs": "+", "metavar": "SOURCE"},
    "seasons": {"nargs": "+", "metavar": "SEASON"},
    **{name: {"nargs": "+", "metavar": "REGION"} for name in ("nodes", "drop_regions")},
}
_OTHER_FLAGS = {"references": ["--reference"], "n_folds": ["--folds"], "k": ["-k"]}
# The command sets these itself.
_NOT_OPTIONS = "progress", "cache", "anomalies"


def parser(words: Sequence[str]) -> argparse.ArgumentParser:
    """For the command among `words`. Options that are not given stay unset."""
    top = argparse.ArgumentParser(
        prog="netcs", description="Judge climate models by their dynamics."
    )
    top.add_argument("--version", action="version", version=version("netcs-jax"))
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, functions) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS
        )
        if name in words:
            alternatives = _add_own_options(command, name)
            for parameter in (x for function in functions for x in parameters(function)):
                if parameter.name not in _NOT_OPTIONS:
                    _add_parameter(command, parameter, alternatives)
            _add_shared_options(command, name)
    return top


def _add_parameter(command: argparse.ArgumentParser, parameter: Parameter, groups: dict) -> None:
    name, annotation, default, text = parameter
    form = _BY_NAME.get(name) or _BY_ANNOTATION.get(annotation, {})
    if default not in (..., None, ()) and default is not False:
        text += " (default: {})".format(re.sub("[(),]", "", str(default)))
    flags = [*_OTHER_FLAGS.get(name, []), "--" + name.replace("_", "-")]
    if default is ... and name not in groups:
        command.add_argument(name, help=text.replace("%", "%%"), **form)
        return
    groups.get(name, command).add_argument(*flags, dest=name, help=text.replace("%", "%%"), **form)
    if name == "targets" and name in groups:
        groups[name].add_argument("table", nargs="?", default=None, metavar=name, help="the same")


def _add_own_options(command: argparse.ArgumentParser, name: str) -> dict[str, Any]:
    """Those that no workflow has. Gives the parameters that one of them can stand in for."""
    add = command.add_argument
    if name == "constrain":
        either = command.add_mutually_exclusive_group(required=True)
        either.add_argument("--add-to", metavar="RESULT", help="add the members to a saved result")
        return {"references": either}
    if name == "weigh":
        add("--also", **_LIST, metavar="DISTANCES", help="further distances to mix in")
        return {"targets": command.add_mutually_exclusive_group(required=True)}
    if name == "project":
        add("--also", **_LIST, metavar="OBSERVATIONS", help="further references")
        return {"targets": command.add_mutually_exclusive_group()}
    if name == "demo":
        add("workflow", nargs="?", choices=("constrain", "evaluate", "adjust"), default="constrain")
        add("--weighting", help="for constrain and evaluate, as there")
        add("--method", **_LIST, metavar="NAME", help="for adjust, as there")
        add("--models", type=int, metavar="N", help="for evaluate, in whole threes")
        add("--members", dest="n_members", type=int, metavar="N", help="of each model")
        add("--tie", type=float, help="correlation of dynamics with the target")
        add("--seed", type=int, metavar="N", help="draws the data")
    if name == "report":
        add("result", type=Path, help="a result.nc, or its folder")
        add("--out", type=Path, metavar="DIR", help="default: the result's folder")
        add("--tables", action="store_true", help="also write tables.xlsx")
    return {}


def _add_shared_options(command: argparse.ArgumentParser, name: str) -> None:
    add = command.add_argument
    if name != "report":
        add("--quiet", action="store_true", help="show no progress bars")
    if name != "inspect":
        add("--overwrite", action="store_true", help="replace files that exist, but never an input")
    if name not in ("inspect", "report"):
        folder = "for result.nc and report.html (default: %(default)s)"
        add("--out", type=Path, default=Path(f"netcs-{name}"), metavar="DIR", help=folder)
        add("--cache", metavar="DIR", help="for finished work and compiled code, or NETCS_CACHE")
        add("--no-cache", dest="cache", action="store_false", help="keep none")
    if name in ("constrain", "evaluate", "project"):
        add = command.add_mutually_exclusive_group().add_argument
        add(
            "--workers",
            type=int,
            metavar="N",
            help="local processes; by default one a core, up to 16",
        )
        add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that sees the files")
