"""A log as CSV or MCAP."""

import codecs
import sys
from pathlib import Path
from typing import BinaryIO

from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.logs.reading import Excerpt
from hearwhere.edge.logs.table import write_table

_BETWEEN_RUNS_S = 1.0


def export_log(
    log: Excerpt, out: Path | None, rig_file: Path | None, silence: bool, force: bool
) -> None:
    """The suffix of `out` chooses the format. Without it, CSV goes to stdout."""
    suffix = ".csv" if out is None else out.suffix.lower()
    if suffix not in (".csv", ".mcap"):
        raise InputError(f"{out}: cannot tell the format. End the name with .csv or .mcap.")
    if rig_file is not None and suffix != ".mcap":
        raise InputError("--rig goes with MCAP. Leave it out, or give --out FILE.mcap.")
    if out is None:
        _print_table(log, silence)
        return
    with log.saving(out, force, rig_file) as file:
        if suffix == ".csv":
            write_table(log, file, silence)
        else:
            _write_bag(log, file, rig_file)


def _print_table(log: Excerpt, silence: bool) -> None:
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
            write_table(log, stdout, silence)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HearwhereError(f"Cannot write the table: {error.strerror}.") from error


def _write_bag(log: Excerpt, file: BinaryIO, rig_file: Path | None) -> None:
    """Lines without a clock time follow on from the run before, and clips are a second apart."""
    from hearwhere.edge.rig.load import load_rig
    from hearwhere.edge.ros.bag import Bag

    bag = Bag(file, None if rig_file is None else load_rig(rig_file))
    last_run, start, time = 0, 0.0, -_BETWEEN_RUNS_S
    for run, t, line, text in log:
        if run != last_run:
            last_run, start = run, time + _BETWEEN_RUNS_S
        time = line.get("time", start + t)
        bag.add(line, text.removeprefix(codecs.BOM_UTF8).decode().strip(), time)
    bag.finish()
