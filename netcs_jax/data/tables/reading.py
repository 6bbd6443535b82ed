"""Tables with one row a model, member or year, as people save them."""

import csv
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from netcs_jax.data.archive.values import is_sentinel
from netcs_jax.errors import InputError, naming
from netcs_jax.writing import require_no_output

TableSource = str | os.PathLike | pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray | Mapping
Rows = list[tuple[int, list[str]]]

MAX_TABLE_BYTES = 50_000_000
_WORKBOOKS = (".xlsx", ".xlsm")
MODEL_HEADERS = ("model", "source_id", "dataset", "model_name", "models", "name")
MEMBER_HEADERS = ("member", "member_id", "variant", "variant_label", "run", "realization", "ens")
SCENARIO_HEADERS = ("scenario", "experiment", "experiment_id", "exp")
_ROW_COUNTERS = re.compile(r"(unnamed:_\d+|index|id|no\.?|#)?")
# Such a row is made from the others, and is no model or year of its own.
_SUMMARY = re.compile(
    r"((grand|cmip\d|multi|model|ensemble)[ _-]?)*"
    r"(total|sum|mean|average|median|std|st\.? ?dev|mmm)",
    re.IGNORECASE,
)
_BLANKS = {
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "-",
    "--",
    "–",
    "—",
    "<na>",
    "***",
    "****",
}
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """Text columns by their lower-case header, always with the key; numbers by their own header."""

    origin: str
    labels: pd.DataFrame
    numbers: pd.DataFrame


def name_key(name: Any) -> str:
    """The form in which names are compared: letter case and outer spaces do not count."""
    return str(name).strip().casefold()


def read_table(
    source: TableSource, label_columns: tuple[str, ...] = (), key: tuple[str, ...] = MODEL_HEADERS
) -> Table:
    """Read CSV with any usual separator, a spreadsheet, or a table in memory.

    Lines above the header, empty rows and columns of text are passed over. `key` lists the names
    of the column that says what a row is about; the result calls it by the first.
    """
    is_file = isinstance(source, str | os.PathLike)
    origin = str(source) if is_file else "The table"
    if is_file:
        require_no_output(Path(source).expanduser())
    with naming(origin):
        readings = _file_readings(Path(source).expanduser()) if is_file else [_frame_rows(source)]
        found = (header for rows in readings for header in islice(_headers(rows, key), 1))
        if (first := next(found, None)) is None:
            raise InputError(
                f"found no header with a column named {key[0]!r}, above rows that hold at least "
                "one number"
            )
        if origin.lower().endswith(_WORKBOOKS) and next(found, None):
            raise InputError("several of its sheets hold a table; read the right one with pandas")
        return Table(origin, *_columns(*first, key[0], label_columns))


def _headers(rows: Rows, key: tuple[str, ...]) -> Iterator[tuple[list[str], Rows, int]]:
    """Each row that could be the header, the rows below it, and its key column."""
    filled = [(line, cells) for line, cells in rows if "".join(cells).strip("-=")]
    for at, (_, header) in enumerate(filled[:50]):
        below = [row for row in filled[at + 1 :] if not row[1][0].startswith("#")]
        if (column := _key_column(header, below, key)) is not None:
            yield header, below, column


def _file_readings(path: Path) -> Iterator[Rows]:
    """The cells of each sheet, or of the text as split by each separator."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"it is past the limit of {MAX_TABLE_BYTES // 10**6} MB for a table")
    if path.suffix.lower() in _WORKBOOKS:
        try:
            sheets = pd.read_excel(path, None, header=None, dtype=object, engine="openpyxl")
        except zipfile.BadZipFile as error:
            raise InputError("it is not an xlsx workbook") from error
        yield from (_numbered(sheet.to_numpy()) for sheet in sheets.values())
        return
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        for separator in ",;\t|":
            yield _numbered(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        spaced = (" ".join(line.split()) for line in lines)
        yield _numbered(csv.reader(spaced, delimiter=" "))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f"it is not UTF-8 text; save it as CSV (UTF-8) or xlsx ({error})"
        ) from error


def _frame_rows(source: Any) -> Rows:
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "target")
    if isinstance(source, xr.Dataset):
        source = source.to_dataframe()
    if isinstance(source, Mapping) and all(map(pd.api.types.is_scalar, source.values())):
        source = pd.Series(source)
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "target")
    frame = pd.DataFrame(source)
    if {"ecs", "tcr"} & set(map(name_key, frame.index)):
        frame = frame.T
    if any(frame.index.names) or not pd.api.types.is_numeric_dtype(frame.index):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    return _numbered([frame.columns, *frame.to_numpy(object)])


def _numbered(rows: Any) -> Rows:
    return [
        (line, ["" if pd.isna(cell) else str(cell).strip() for cell in row])
        for line, row in enumerate(rows, start=1)
    ]


def _header_key(text: str) -> str:
    return re.sub(r"[\s-]+", "_", name_key(text).lstrip("# ") or name_key(text))


def _is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.replace("−", "-")) is not None


def _key_column(header: list[str], below: Rows, names: tuple[str, ...]) -> int | None:
    """Where the key is, if this row is the header."""
    if len(header) < 2 or not below or not any(_is_number(c) for _, row in below[:20] for c in row):
        return None
    if any(name_key(cell) in names for _, row in below[:20] for cell in row):
        return None
    keys = [_header_key(cell) for cell in header]
    named = next((keys.index(name) for name in names if name in keys), None)
    # pandas and R write the names of rows under an empty header.
    unnamed = (
        not header[0] and all(header[1:]) and not any(map(_is_number, [*header, below[0][1][0]]))
    )
    return 0 if named is None and unnamed else named


def _columns(
    header: list[str], rows: Rows, key_at: int, key_name: str, label_columns: tuple[str, ...]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    keys = [_header_key(cell) for cell in header]
    keys[key_at] = key_name
    width = max(at for at, key in enumerate(keys) if key) + 1
    if repeated := [key for key in keys if key and keys.count(key) > 1]:
        raise InputError(f"the column {repeated[0]!r} is there twice")
    # A note below the table is one cell of text.
    rows = [(line, row) for line, row in rows if any(row[1:]) or " " not in row[0]]
    rows = [
        (line, row)
        for line, row in rows
        if not _SUMMARY.fullmatch("".join(row[key_at : key_at + 1]))
    ]
    # A row of units stands right below the header, and has no key.
    rows = (
        rows[1:]
        if rows and not rows[0][1][key_at] and not any(map(_is_number, rows[0][1]))
        else rows
    )
    for line, row in rows:
        if len(row) < width or any(row[width:]):
            raise InputError(f"line {line} has {len(row)} cells, but the header has {width}")
        if not row[key_at]:
            raise InputError(f"line {line} names no {key_name}")

    lines = [line for line, _ in rows]
    labels, numbers = {}, {}
    for at, key in enumerate(keys[:width]):
        cells = [row[at] for _, row in rows]
        if key in (key_name, *label_columns):
            labels[key] = cells
        elif not _ROW_COUNTERS.fullmatch(key) and any(map(_is_number, cells)):
            numbers[header[at]] = _numbers(header[at], cells, lines)
        elif not key and any(_is_number(cell) and not cell.isdigit() for cell in cells):
            raise InputError(f"column {at + 1} holds numbers, but has no header")
    if not numbers:
        raise InputError("it has no column of numbers")
    return pd.DataFrame(labels, index=lines), pd.DataFrame(numbers, index=lines)


def _numbers(column: str, cells: list[str], lines: list[int]) -> list[float]:
    commas = [cell for cell in cells if "," in cell]
    unsure = any("." in cell for cell in cells) or all(map(_GROUPED.fullmatch, commas))
    values = []
    for line, cell in zip(lines, cells, strict=True):
        where = f"line {line} has {cell!r} under {column}"
        if cell.lower() in _BLANKS:
            values.append(np.nan)
        elif not _is_number(cell):
            raise InputError(f"{where}, which is not a number")
        elif "," in cell and unsure:
            raise InputError(f"{where}: is the comma a decimal mark? Use a point, and no grouping")
        else:
            values.append(float(cell.replace("−", "-").replace(",", ".")))
            if is_sentinel(values[-1], -99.0, 999.0):
                raise InputError(
                    f"{where}, which looks like a sentinel for missing; leave it empty"
                )
    return values
