"""`edge-localize init`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH, force_option


@click.command()
@click.argument("rig_file", metavar="[RIG]", type=PATH, default="rig.toml")
@click.option("--odas", type=PATH, help="Take the array from this ODAS configuration.")
@click.option("--board", metavar="NAME", help="Only this board; see `devices --boards`.")
@click.option("--device", metavar="NAME", help="Only this card; see `devices`.")
@click.option("--ula", type=(int, float), metavar="COUNT SPACING", help="An even line, in metres.")
@force_option
def init(
    rig_file: Path,
    odas: Path | None,
    board: str | None,
    device: str | None,
    ula: tuple[int, float] | None,
    force: bool,
) -> None:
    """Write a rig file (rig.toml) for the boards that are plugged in, or from ODAS's."""
    if rig_file.suffix.lower() == ".cfg":
        raise click.UsageError("RIG is the file to write. Give ODAS's file as --odas FILE.")
    if odas and (board or ula):
        raise click.UsageError("--odas gives the geometry. Leave out --board and --ula.")

    from hearwhere.edge.setup.from_odas import draft_from_odas
    from hearwhere.edge.setup.plugged_in import draft_plugged_in

    draft = draft_from_odas(odas, device) if odas else draft_plugged_in(board, device, ula)
    draft.save(rig_file, force, odas)
    for array in draft.arrays:
        click.echo(f"{array.table['name']}: {' '.join(array.notes) or device}", err=True)
    click.echo(f"Wrote {rig_file}. Set its position, then check it with `doctor`.", err=True)
