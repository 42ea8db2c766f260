"""What every hearwhere command does around its work: logging, one message, an exit status."""

import errno
import gc
import logging
import os
import sys

import click

from hearwhere.edge.errors import HearwhereError

SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True}


def report(error: HearwhereError) -> None:
    """Print a fault for the user."""
    click.echo(f"Error: {error}", err=True)


def run_command(command: click.Command) -> None:
    """Run `command` on this process's arguments."""
    gc.set_threshold(50_000)  # imports make no garbage, and searching for it slows the start
    logger = logging.getLogger("hearwhere")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        command()
    except HearwhereError as error:
        report(error)
        sys.exit(error.exit_status)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        report(HearwhereError(f"Cannot write: {error.strerror}. Make room, and try again."))
        os._exit(1)  # a tidy exit would try the write again
