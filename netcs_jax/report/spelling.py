"""How names, numbers and tables are written."""

from typing import Any

_SPELLED = {"wwd": "WWD", "d_ace": "D_ACE", "d_f1": "1 − F1", "delta": "δ", "d_nmi": "D_NMI"}
_SPELLED |= {"mean_trend": "mean trend"}
_SPELLED |= {"netcs": "netCS", "climwip": "ClimWIP", "pcmci": "PCMCI", "pcmci_plus": "PCMCI+"}


def spelled(name: Any) -> str:
    return _SPELLED.get(str(name), str(name))


def spelled_list(names: str) -> str:
    """Names that are parted by commas, as words."""
    *others, last = map(spelled, names.split(", "))
    return " and ".join(filter(None, (", ".join(others), last)))


def season_name(season: Any) -> str:
    return "all year" if season == "all" else str(season)


def figures(value: float) -> str:
    """Four significant figures."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:#.4g}"


def aligned(table: dict[str, list[str]]) -> list[str]:
    """A table of text as indented lines."""
    columns = [[title, *cells] for title, cells in table.items()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return [f"  {'  '.join(row)}".rstrip() for row in zip(*padded, strict=True)]
