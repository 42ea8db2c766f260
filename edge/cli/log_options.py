"""The options that `plot` and `export` share."""

import click

from hearwhere.edge.cli.options import PATH, Command, force_option


def log_options(command: Command) -> Command:
    """Add LOG, which part of it to take, --rig and --force."""
    seconds = click.FloatRange(0)
    for option in (
        force_option,
        click.option("--rig", "rig_file", type=PATH, help="The rig file, to show its arrays."),
        click.option("--end", type=seconds, metavar="T", help="Only lines up to this t."),
        click.option("--start", type=seconds, metavar="T", help="Only lines from this t."),
        click.option("--run", type=click.IntRange(1), metavar="N", help="Only the log's Nth run."),
        click.argument("path", metavar="LOG", type=PATH),
    ):
        command = option(command)
    return command
