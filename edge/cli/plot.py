"""`edge-localize plot`."""

from pathlib import Path
from typing import Any

import click

from hearwhere.edge.cli.log_options import log_options
from hearwhere.edge.cli.options import PATH


@click.command()
@click.option("--out", "-o", type=PATH, help="PNG, JPG, SVG or PDF.  [default: LOG's name, .png]")
@log_options
def plot(out: Path | None, rig_file: Path | None, force: bool, **excerpt: Any) -> None:
    """Draw a log: the sources' paths, and their azimuths over time.

    LOG holds the lines of run or locate, and - is stdin. Its older parts are read too.
    """
    from hearwhere.edge.logs.plot import plot_log
    from hearwhere.edge.logs.reading import Excerpt

    click.echo(f"Saved {plot_log(Excerpt(**excerpt), out, rig_file, force)}", err=True)
