"""The entry point of `edge-calibrate`."""

import os

import click

from hearwhere.calibration.cli.commands import channels, geometry, mount, spacing, verify
from hearwhere.edge.cli.shell import SETTINGS, run_command


class _Commands(click.Group):
    """Lists the commands in the order in which they are run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands, commands=[channels, spacing, geometry, mount, verify], context_settings=SETTINGS
)
@click.version_option(package_name="hearwhere")
def edge_calibrate() -> None:
    """Correct a rig file, with claps and a tape measure.

    Each command reads the recording REC, or without one guides you live and keeps what it records.
    If the recording cannot settle the answer, it writes no rig, says why and exits with 2.
    """


def main() -> None:
    """Run the command line."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    run_command(edge_calibrate)
