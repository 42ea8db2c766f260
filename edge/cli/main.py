"""The entry point of `edge-localize`."""

import importlib
import os

import click

from hearwhere.edge.cli.shell import SETTINGS, run_command

# Each command is the function of its name in a module of this package.
_MODULES = {
    "demo": "demo",
    "devices": "devices",
    "init": "init",
    "doctor": "doctor",
    "run": "run",
    "record": "run",
    "service": "service",
    "locate": "locate",
    "delays": "delays",
    "plot": "plot",
    "export": "export",
    "schema": "schema",
}


class _Commands(click.Group):
    """Lists the commands in the order in which a new user needs them, and imports one on use."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"{__package__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command


@click.group(cls=_Commands, context_settings=SETTINGS)
@click.version_option(package_name="hearwhere")
def edge_localize() -> None:
    """Tell where sounds come from."""


def main() -> None:
    """Run the command line."""
    # Our matrices are tiny, and idle BLAS threads spin on cores that the robot needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    run_command(edge_localize)
