"""The entry point of `edge-localize`."""

import os

import click

from hearwhere.edge.cli.delays import delays
from hearwhere.edge.cli.demo import demo
from hearwhere.edge.cli.locate import locate
from hearwhere.edge.cli.run import run
from hearwhere.edge.cli.shell import SETTINGS, run_command


@click.group(commands=[demo, run, locate, delays], context_settings=SETTINGS)
@click.version_option(package_name="hearwhere")
def edge_localize() -> None:
    """Tell where sounds come from."""


def main() -> None:
    """Run the command line."""
    # Our matrices are tiny, and idle BLAS threads spin on cores that the robot needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    run_command(edge_localize)
