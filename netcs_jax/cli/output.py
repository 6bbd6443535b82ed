"""The files that a command leaves in its folder."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import xarray as xr

import netcs_jax as ncs
from netcs_jax.data.results import replacing

RESULT, REPORT, TABLES = "result.nc", "report.html", "tables.xlsx"


def require_free(out: Path, names: list[str], overwrite: bool) -> None:
    """Learn now, and not after the work, that the output cannot be written."""
    for path in (out / name for name in names):
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists; pass --overwrite or choose another --out")
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    with TemporaryDirectory(dir=nearest):
        pass


def publish(result: xr.Dataset, out: Path, overwrite: bool) -> None:
    """Both files appear together, so that a run killed while drawing can simply start again."""
    with replacing(out / REPORT) as page:
        ncs.save_result(result, stored := page.with_name(RESULT))
        # A failure to draw must not cost the numbers, but Ctrl-C leaves nothing in the way.
        failure = None
        try:
            ncs.report.write_report(result, page)
        except Exception as error:
            failure = error
        if (out / RESULT).exists() and not overwrite:
            kept = stored.replace(out / f"result-{os.getpid()}.nc")
            raise FileExistsError(f"{out / RESULT} appeared meanwhile; this result is in {kept}")
        # They show the result that is replaced.
        for name in (REPORT, *[TABLES] * (out / RESULT).exists()):
            (out / name).unlink(missing_ok=True)
        stored.replace(out / RESULT)
        if failure:
            raise failure
    print(f"{ncs.report.summary(result)}\n\nWrote {out / RESULT} and {out / REPORT}")


def redraw(result: Path, out: Path | None, tables: bool, overwrite: bool) -> None:
    """The files beside a `result.nc` are its own, and are replaced without asking."""
    path = result / RESULT if result.is_dir() else result
    stored, out = ncs.open_result(path), out or path.parent
    writers = {REPORT: ncs.report.write_report} | (
        {TABLES: ncs.report.write_tables} if tables else {}
    )
    own = (out / RESULT).resolve() == path.resolve()
    require_free(out, list(writers), overwrite or own)
    for name, write in writers.items():
        with replacing(out / name) as scratch:
            write(stored, scratch)
    print(ncs.report.summary(stored))
    print(f"\nWrote {' and '.join(str(out / name) for name in writers)}")
