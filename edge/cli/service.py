"""`edge-localize service`."""

import sys
from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH, rig_argument
from hearwhere.edge.cli.run import run

_root_option = click.option(
    "--root", type=PATH, default="/", help="Change only the files under this folder."
)


@click.group()
def service() -> None:
    """Run a rig from boot, under systemd."""


def _run_options(context: click.Context, _: object, words: tuple[str, ...]) -> tuple[str, ...]:
    """Refuse now what `run` would refuse at every boot."""
    given = run.make_context("run", ["/rig", *words], context.find_root()).params
    for option in run.params:
        value = given[str(option.name)]
        is_path = isinstance(value, Path) or (option.metavar or "").startswith(("FILE", "PATH"))
        if is_path and value and not str(value).isdigit() and not Path(value).is_absolute():
            raise click.BadParameter(f"the service runs elsewhere: give {value} as a full path.")
    if words:
        from hearwhere.edge.setup.run_options import check_run_options

        check_run_options(given)
    return words


@service.command()
@rig_argument
@click.argument("options", metavar="[-- RUN_OPTIONS...]", nargs=-1, callback=_run_options)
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
    from hearwhere.edge.setup.service import install
    from hearwhere.edge.setup.service_files import Service

    program = (program or Path(sys.argv[0])).absolute()
    for line in install(Service(rig_file, program, user, share_cards, options), root):
        click.echo(line, err=True)


@service.command()
@_root_option
def remove(root: Path) -> None:
    """Stop the service and remove its files. Its rig and logs stay."""
    from hearwhere.edge.setup.service import remove

    for line in remove(root):
        click.echo(line, err=True)
