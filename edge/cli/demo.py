"""`edge-localize demo`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH, backend_option


@click.command()
@click.option(
    "--picture", type=PATH, default="hearwhere-demo.png", help="Where to save the picture."
)
@backend_option
def demo(picture: Path, backend: str) -> None:
    """Replay a shipped recording, and show the estimates beside the truth."""
    from hearwhere.edge.demo.replay import replay_demo

    for line in replay_demo(picture, backend):
        click.echo(line)
    click.echo(f"Saved {picture}", err=True)
