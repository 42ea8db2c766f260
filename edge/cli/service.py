"""`edge-localize service`."""

import itertools
import sys
from collections.abc import Container
from pathlib import Path
from typing import Any

import click

from hearwhere.edge.cli.options import PATH, rig_argument
from hearwhere.edge.cli.run import run

_root_option = click.option(
    "--root", type=PATH, default="/", help="Change only the files under this folder."
)


@click.group()
def service() -> None:
    """Run a rig from boot, under systemd."""


def _parse_run_options(rig_file: Path, words: tuple[str, ...]) -> dict[str, Any]:
    """The parameters that `run` would get. The files that it writes need full paths."""
    root = click.get_current_context().find_root()
    given = run.make_context("run", [str(rig_file.absolute()), *words], root).params
    for option in run.params:
        value = given[str(option.name)]
        is_output = (option.metavar or "").startswith(("FILE", "FOLDER", "PATH"))
        if is_output and value and not str(value).isdigit() and not Path(value).is_absolute():
            raise click.BadParameter(f"the service runs elsewhere: give {value} as a full path.")
    return given


def _input_files(given: dict[str, Any]) -> dict[str, Path]:
    """The files that `run` would read, by option."""
    options = (option for option in run.params if isinstance(option, click.Option))
    values = {option.opts[0]: given[str(option.name)] for option in options}
    return {option: value for option, value in values.items() if isinstance(value, Path)}


def _without(options: Container[str], words: tuple[str, ...]) -> tuple[str, ...]:
    """`words` less these options and their values."""
    pairs = itertools.pairwise(("", *words))
    return tuple(
        word
        for before, word in pairs
        if before not in options and word.partition("=")[0] not in options
    )


@service.command()
@rig_argument
@click.argument("options", metavar="[-- RUN_OPTIONS...]", nargs=-1)
@_root_option
@click.option("--user", default="hearwhere", help="Run as this user.")
@click.option("--program", type=PATH, help="Where edge-localize will be.  [default: this one]")
@click.option("--share-cards", is_flag=True, help="Leave the cards to PulseAudio and PipeWire too.")
def install(
    rig_file: Path,
    options: tuple[str, ...],
    root: Path,
    user: str,
    program: Path | None,
    share_cards: bool,
) -> None:
    """Write the unit, udev rules and ALSA settings for RIG, and start it."""
    from hearwhere.edge.setup.run_options import check_run_options
    from hearwhere.edge.setup.service import install
    from hearwhere.edge.setup.service_files import Service

    program = (program or Path(sys.argv[0])).absolute()
    given = _parse_run_options(rig_file, options)
    check_run_options(given)
    inputs = _input_files(given)
    wanted = Service(rig_file, program, user, share_cards, _without(inputs, options), inputs)
    for line in install(wanted, root):
        click.echo(line, err=True)


@service.command()
@_root_option
def remove(root: Path) -> None:
    """Stop the service and remove its files. Its rig and logs stay."""
    from hearwhere.edge.setup.service import remove

    for line in remove(root):
        click.echo(line, err=True)
