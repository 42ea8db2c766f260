"""`edge-localize export`."""

from pathlib import Path
from typing import Any

import click

from hearwhere.edge.cli.log_options import log_options
from hearwhere.edge.cli.options import PATH


@click.command()
@click.option("--out", "-o", type=PATH, help="A CSV or MCAP file.  [default: CSV to stdout]")
@click.option("--silence", is_flag=True, help="Give steps without a source a row too.")
@log_options
def export(
    out: Path | None, rig_file: Path | None, silence: bool, force: bool, **excerpt: Any
) -> None:
    """Turn a log into CSV, with a row for each source, or into MCAP.

    LOG holds the lines of run or locate, and - is stdin. Its older parts are read too.
    """
    from hearwhere.edge.logs.export import export_log
    from hearwhere.edge.logs.reading import Excerpt

    export_log(Excerpt(**excerpt), out, rig_file, silence, force)
