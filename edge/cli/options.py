"""Options that several commands share. Commands import their work only when run, for quick help."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from hearwhere.edge.inference.backend import BACKENDS
from hearwhere.edge.methods.registry import DEFAULT_METHOD, METHODS

Command = TypeVar("Command", bound=Callable[..., object])

PATH = click.Path(path_type=Path, readable=False)

rig_argument = click.argument("rig_file", metavar="RIG", type=PATH)
backend_option = click.option(
    "--backend", type=click.Choice(BACKENDS), default="auto", help="What runs the model."
)
force_option = click.option("--force", is_flag=True, help="Replace the file if it exists.")
keep_steady_option = click.option(
    "--keep-steady", is_flag=True, help="Report steady sounds, such as fans, like any other."
)


def method_options(command: Command) -> Command:
    """Add --method, --model and --backend."""
    method = click.option(
        "--method",
        type=click.Choice(list(METHODS)),
        default=DEFAULT_METHOD,
        help="How to localize.",
    )
    model = click.option("--model", type=PATH, help="An ONNX file from edge-train.")
    return method(model(backend_option(command)))
