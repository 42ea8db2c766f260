"""`edge-train demo-recording`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH


@click.command("demo-recording")
@click.argument("folder", type=PATH)
def demo_recording(folder: Path) -> None:
    """Simulate the recording that edge/demo ships, voiced by espeak-ng, into FOLDER."""
    from hearwhere.train.scenes.demo import write_demo

    write_demo(folder)
