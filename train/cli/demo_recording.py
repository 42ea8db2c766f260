"""`edge-train demo-recording`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH, force_option
from hearwhere.edge.output_files import check_output


@click.command("demo-recording")
@click.argument("folder", type=PATH)
@force_option
def demo_recording(folder: Path, force: bool) -> None:
    """Simulate the recording that edge/demo ships, voiced by espeak-ng, into FOLDER."""
    if folder.exists():
        for name in ("recording.flac", "truth.csv"):
            check_output(folder / name, force)

    from hearwhere.train.scenes.demo import write_demo

    write_demo(folder)
