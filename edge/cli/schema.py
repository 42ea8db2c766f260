"""`edge-localize schema`."""

from importlib.resources import files

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of a line."""
    click.echo(files("hearwhere.edge.outputs").joinpath("line.schema.json").read_text(), nl=False)
