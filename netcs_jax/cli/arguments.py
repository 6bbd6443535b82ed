"""The command line's grammar. Imports nothing heavy, so that `--help` answers at once."""

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import Any

_SOURCE = "a NetCDF file, a Zarr store, a folder or a quoted glob"
_REFERENCES: dict[str, Any] = {
    "dest": "references",
    "action": "extend",
    "nargs": "+",
    "metavar": "SOURCE",
}
_LIST: dict[str, Any] = {"action": "extend", "nargs": "+"}
_TARGETS = "table with a model column and one column a target, such as ECS (CSV or xlsx)"


def parser() -> argparse.ArgumentParser:
    """Options that are not given stay unset, so that the library's defaults are the only ones."""
    top = argparse.ArgumentParser(
        prog="netcs", description="Judge climate models by their dynamics."
    )
    top.add_argument("--version", action="version", version=version("netcs-jax"))
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS
        )
        added.add_argument(
            "--out",
            type=Path,
            default=Path(f"netcs-{name}"),
            metavar="DIR",
            help="folder for result.nc and report.html (default: %(default)s)",
        )
        added.add_argument("--overwrite", action="store_true", help="replace an existing result")
        added.add_argument("--quiet", action="store_true", help="show no progress bars")
        added.add_argument(
            "--cache",
            metavar="DIR",
            help="for finished work and compiled code (default: NETCS_CACHE, else your cache)",
        )
        added.add_argument("--no-cache", dest="cache", action="store_false", help="keep none")
        return added

    _add_inspect_options(
        commands.add_parser(
            "inspect",
            help=(purpose := "list the runs in an archive, and every problem with them"),
            description=purpose,
            argument_default=argparse.SUPPRESS,
        )
    )

    regions = command("regions", "find δ-MAPS regions and their network in one monthly field")
    regions.add_argument("field", nargs="+", help=_SOURCE)
    _add_region_options(regions, "the whole record")
    regions.add_argument(
        "--resolution", type=float, metavar="DEGREES", help="interpolate a finer grid to this one"
    )

    constrain = command("constrain", "score an ensemble against observations and weigh its models")
    constrain.add_argument("ensemble", nargs="+", help=_SOURCE)
    against = constrain.add_mutually_exclusive_group(required=True)
    against.add_argument(
        "--reference",
        "--references",
        **_REFERENCES,
        help="observed fields; regions and graph come from the first",
    )
    against.add_argument(
        "--add-to", metavar="RESULT", help="add the members to a saved result, with its network"
    )
    constrain.add_argument("--targets", metavar="TABLE", help=_TARGETS)
    _add_region_options(constrain, "1975 2014")
    constrain.add_argument("--regions", metavar="FILE", help="your own mask(region, lat, lon)")
    constrain.add_argument(
        "--nodes",
        nargs="+",
        metavar="REGION",
        help="regions in the causal graph, or one number: how many of the strongest (default: 9)",
    )
    constrain.add_argument("--tau-max", type=int, help="longest causal lag in months (default: 3)")
    constrain.add_argument("--pc-alpha", type=float, help="level of parent search (default: 0.05)")
    constrain.add_argument("--alpha", type=float, help="level of a causal link (default: 0.05)")
    constrain.add_argument(
        "--min-coverage",
        type=float,
        help="least share of a region that a run covers (default: 0.5)",
    )

    constrain.add_argument(
        "--drop-regions",
        nargs="+",
        metavar="REGION",
        help="regions to leave out",
    )

    _add_weighting_options(constrain, "netcs")
    _add_worker_options(constrain)

    evaluate = command("evaluate", "compare the causal networks of an ensemble and of observations")
    _add_evaluate_options(evaluate)
    _add_weighting_options(evaluate, "climwip", has_diagnostics=False)
    _add_worker_options(evaluate)

    _add_adjust_options(
        command("adjust", "split temperature trends into circulation and thermodynamics")
    )

    weigh = command("weigh", "turn distances into weights and constrained estimates")
    weigh.add_argument("distances", help="a result.nc of constrain or evaluate, or a table")
    weigh.add_argument("--also", **_LIST, metavar="DISTANCES", help="further distances to mix in")
    table = weigh.add_mutually_exclusive_group(required=True)
    table.add_argument("table", nargs="?", default=None, metavar="targets", help=_TARGETS)
    table.add_argument("--targets", metavar="TABLE", help="the same, as an option")
    weigh.add_argument(
        "--sigma",
        type=_widths,
        action="extend",
        nargs="+",
        metavar="TARGET=σ,σ",
        help="one fixed width for all, or by target as in ECS=0.32,0.31: in the order of "
        "--diagnostics, else of the columns",
    )
    _add_weighting_options(weigh, "netcs")
    weigh.add_argument(
        "--independence", **_LIST, metavar="NAME[=SHARE]", help="the same for ClimWIP's"
    )
    weigh.add_argument("--sigma-s", type=float, metavar="σ", help="a fixed width of independence")
    weigh.add_argument("--seed", type=int, help="draws the resamples (default: 0)")

    demo = command("demo", "write synthetic files, run a workflow on them, and show the truth")
    workflows = "constrain", "evaluate", "adjust"
    demo.add_argument("workflow", nargs="?", choices=workflows, default="constrain")
    demo.add_argument(
        "--weighting", choices=("netcs", "climwip", "learned"), help="for constrain and evaluate"
    )
    demo.add_argument(
        "--method", **_LIST, metavar="NAME", help="for adjust (default: ridge memory)"
    )
    demo.add_argument(
        "--models", type=int, metavar="N", help="default: 24; for evaluate 18, in whole threes"
    )
    demo.add_argument("--members", dest="n_members", type=int, metavar="N", help="default: 3, or 2")
    demo.add_argument(
        "--tie", type=float, help="correlation of dynamics with the target (default: 0.9)"
    )
    demo.add_argument("--seed", type=int, help="default: 0")

    purpose = "print the summary of a stored result, and draw its report again"
    report = commands.add_parser("report", help=purpose, description=purpose)
    report.add_argument("result", type=Path, help="a result.nc, or its folder")
    report.add_argument("--out", type=Path, metavar="DIR", help="default: the result's folder")
    report.add_argument("--tables", action="store_true", help="also write tables.xlsx")
    report.add_argument("--overwrite", action="store_true", help="replace files that exist")
    return top


def _add_source_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--variable", help="needed where the files hold several fields")
    command.add_argument(
        "--select",
        action="append",
        type=_selection,
        metavar="FACET=NAME,…",
        help="take only this model, variant, experiment, table, grid or version, or go "
        "without=NAME; names may be patterns. Repeat it for more facets",
    )


def _add_inspect_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("source", nargs="+", help=_SOURCE)
    _add_source_options(command)
    add("--period", nargs=2, type=int, metavar=("FIRST", "LAST"), help="years that runs must cover")
    add("--thorough", action="store_true", help="read all values, not just each run's outer years")
    add("--quiet", action="store_true", help="show no progress bars")


def _add_worker_options(command: argparse.ArgumentParser) -> None:
    add = command.add_mutually_exclusive_group().add_argument
    add("--workers", type=int, metavar="N", help="local processes (default: one a core, up to 16)")
    add("--scheduler", metavar="ADDRESS", help="of a dask.distributed cluster that sees the files")


def _add_evaluate_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("ensemble", nargs="+", help=f"daily or monthly fields: {_SOURCE}")
    add(
        "--reference",
        "--references",
        **_REFERENCES,
        help="observed fields; the modes come from the first",
    )
    _add_source_options(command)
    add(
        "--period",
        nargs=2,
        type=int,
        metavar="YEAR",
        help="first and last (default: the years that all inputs share)",
    )
    add(
        "--seasons", nargs="+", metavar="SEASON", help="such as DJF or all (default: four if daily)"
    )
    add("--segment-years", type=int, metavar="N", help="cut control runs into members this long")
    add(
        "--components",
        nargs="+",
        type=int,
        metavar="N",
        help="how many nodes (default: 50), or their indices",
    )
    add("--rotated", type=int, metavar="N", help="components that varimax rotates (default: 100)")
    add("--block", type=int, metavar="N", help="steps in a mean (default: 3 if daily, else 1)")
    add(
        "--resolution",
        type=float,
        metavar="DEGREES",
        help="coarsen a finer grid to this (default: 2.5)",
    )
    add("--tau-max", type=int, help="longest lag in blocks (default: 10 if daily, else 3)")
    add("--pc-alpha", nargs="+", type=float, help="levels of parent search, chosen among by AIC")
    add("--alpha", type=float, help="level of a link (default: 0.0001)")
    add("--fdr", action="store_true", help="take alpha as a false discovery rate")
    add("--tolerance", type=int, help="lags by which a link may be off (default: 2)")
    add("--rule", choices=("published", "symmetric"), help="how F1 is counted (default: published)")
    add("--targets", metavar="TABLE", help="projected changes by model, to relate to F1")
    add("--precipitation", nargs="+", metavar="SOURCE", help="the models' pr files")
    add("--precipitation-reference", metavar="SOURCE", help="observed precipitation, for skill")
    add("--land", metavar="FILE", help="land fraction, for the change in land-mean precipitation")
    add(
        "--change",
        nargs=4,
        type=int,
        metavar="YEAR",
        help="its two periods (default: 1860 1910 2050 2100)",
    )
    add("--seed", type=int, help="draws the surrogate baselines (default: 0)")


def _add_adjust_options(command: argparse.ArgumentParser) -> None:
    add, years = command.add_argument, ("FIRST", "LAST")
    add("temperature", help=f"daily or monthly, on a grid or at stations: {_SOURCE}")
    add("circulation", help="pressure, height, streamfunction, or both global winds")
    add("gmst", help="table with a year column (CSV or xlsx), or a NetCDF series")
    add(
        "--method",
        **_LIST,
        metavar="NAME",
        help="any of ridge (the default), memory, analogues, dea, unet",
    )
    add("--season", help="such as JJA or all (default: the months that the temperature holds)")
    add("--period", nargs=2, type=int, metavar=years, help="years (default: all that are shared)")
    add(
        "--train",
        action="append",
        nargs="+",
        metavar="SOURCE",
        help="fit on another run's temperature, circulation and GMST (repeat for more runs), "
        "or on a first and last year of this one",
    )
    _add_source_options(command)
    add("--circulation-variable", metavar="NAME", help="as --variable, which is the temperature's")
    add(
        "--circulation-kind",
        choices=("pressure", "height", "streamfunction", "other"),
        help="needed where neither units, name nor values tell it",
    )
    add("--level", type=float, metavar="HPA", help="needed where there are several levels")
    add("--latitudes", nargs=2, type=float, metavar=("SOUTH", "NORTH"), help="of the targets")
    add("--time-units", metavar="UNITS", help="for a time axis without, as 'hours since 1-1-1'")
    add("--window", type=float, metavar="DEGREES", help="circulation around a target (default: 40)")
    add("--penalty", nargs="+", type=float, help="the ridge's λ (default: cross-validated)")
    add("--folds", dest="n_folds", type=int, metavar="N", help="of whole years (default: 5)")
    add("--pretrained", metavar="RESULT", help="a result of the U-Net, to fine-tune")
    add("--epochs", type=int, metavar="N", help="the most that the U-Net trains for (default: 40)")
    add("--seed", type=int, help="draws the analogues and the U-Net's start (default: 0)")


def _add_weighting_options(
    command: argparse.ArgumentParser, default: str, has_diagnostics: bool = True
) -> None:
    add = command.add_argument
    add(
        "--weighting",
        type=str.lower,
        choices=("netcs", "climwip", "learned"),
        help=f"default: {default}",
    )
    add("--resamples", type=int, metavar="N", help="to see the estimate move (default: 1000)")
    if has_diagnostics:
        add("--diagnostics", **_LIST, metavar="NAME[=SHARE]", help="the distances to weigh by")


def _add_region_options(command: argparse.ArgumentParser, period: str) -> None:
    add = command.add_argument
    _add_source_options(command)
    add("--period", nargs=2, type=int, metavar=("FIRST", "LAST"), help=f"years (default: {period})")
    add("--latitudes", nargs=2, type=float, metavar=("SOUTH", "NORTH"), help="default: -60 60")
    add("--delta", type=float, help="least homogeneity of a region (default: estimated)")
    add("--k", "-k", type=int, help="neighbours of a cell (default: 8)")
    add("--seed", type=int, help="draws the pairs of cells that δ is estimated from (default: 0)")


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
