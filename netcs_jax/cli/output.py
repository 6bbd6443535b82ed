"""The files that a command leaves in its folder."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import xarray as xr

import netcs_jax as ncs
from netcs_jax.writing import as_outputs, require_free, staged

RESULT, REPORT, TABLES = "result.nc", "report.html", "tables.xlsx"


def publish(work: Callable[[], xr.Dataset], out: Path, overwrite: bool) -> None:
    """Do the work, and write its result and report, which appear together."""
    # Learn now, and not after the work, that they cannot be written.
    require_free([out / RESULT, out / REPORT], overwrite)
    with TemporaryDirectory(dir=next(x for x in (out, *out.absolute().parents) if x.exists())):
        pass
    # They show the result that is replaced.
    outdated = [out / REPORT, out / TABLES] if (out / RESULT).exists() else []
    with as_outputs([out / RESULT, out / REPORT, *outdated]):
        result, failure = work(), None
    with staged(out, overwrite) as scratch:
        ncs.save_result(result, scratch / RESULT)
        # A failure to draw must not cost the numbers, but Ctrl-C leaves nothing in the way.
        try:
            ncs.report.write_report(result, scratch / REPORT)
        except Exception as error:
            failure = error
        for name in (x for x in (RESULT, REPORT) if (out / x).exists() and not overwrite):
            kept = (scratch / RESULT).replace(out / f"result-{os.getpid()}.nc")
            raise FileExistsError(f"{out / name} appeared meanwhile; this result is in {kept}")
        for path in outdated:
            path.unlink(missing_ok=True)
    if isinstance(failure, OSError):
        raise OSError(f"{out / RESULT} is written, but not its report: {failure}")
    if failure:
        raise failure
    print(f"{ncs.report.summary(result)}\n\nWrote {out / RESULT} and {out / REPORT}")


def redraw(
    result: Path, out: Path | None = None, tables: bool = False, overwrite: bool = False
) -> None:
    """Write the report of a stored result, and its tables if asked."""
    path = result / RESULT if result.is_dir() else result
    writers = {REPORT: ncs.report.write_report, TABLES: ncs.report.write_tables}
    out, names = out or path.parent, [REPORT, TABLES][: 1 + tables]
    with as_outputs(out / name for name in names):
        stored = ncs.open_result(path)
    with staged(out, overwrite) as scratch:
        for name in names:
            writers[name](stored, scratch / name)
    print(f"{ncs.report.summary(stored)}\n\nWrote {' and '.join(str(out / x) for x in names)}")
