"""`edge-train sounds`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH


@click.command()
@click.argument("folder", type=PATH)
def sounds(folder: Path) -> None:
    """Gather music, animals, impacts, machines and voices from Debian 12's packages.

    It downloads 850 MB, installs nothing, and keeps 350 MB in FOLDER, for --sounds.
    """
    from hearwhere.train.scenes.debian_sounds import write_library
    from hearwhere.train.shards import require_space

    require_space(folder, 350_000_000)
    write_library(folder)
    click.echo(f"Wrote {folder}", err=True)
