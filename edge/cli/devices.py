"""`edge-localize devices`."""

import click


@click.command()
@click.option("--boards", is_flag=True, help="List the board profiles instead.")
@click.option("--json", "as_json", is_flag=True, help="One JSON line each.")
def devices(boards: bool, as_json: bool) -> None:
    """List the sound cards that can capture, and the boards that they are."""
    import json

    from hearwhere.edge.setup.listing import as_text, board_rows, device_rows

    rows = list(board_rows() if boards else device_rows())
    for row in rows:
        click.echo(json.dumps(row) if as_json else as_text(row))
    if not rows:
        click.echo("No sound card here can capture. Plug one in.", err=True)
