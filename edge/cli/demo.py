"""`edge-localize demo`."""

from contextlib import suppress
from pathlib import Path

import click
from click.core import ParameterSource

from hearwhere.edge.cli.options import PATH, backend_option
from hearwhere.edge.outputs.registry import OUTPUTS


@click.command()
@click.option(
    "--picture", type=PATH, default="hearwhere-demo.png", help="Where to save the picture."
)
@click.option(
    "--view",
    is_flag=False,
    flag_value=OUTPUTS["view"].bare,
    metavar=OUTPUTS["view"].metavar,
    help="Instead, play it in a loop and show it live to a browser, until Ctrl-C.",
)
@backend_option
@click.pass_context
def demo(context: click.Context, picture: Path, view: str | None, backend: str) -> None:
    """Replay a shipped recording, and show the estimates beside the truth."""
    if view is not None:
        if context.get_parameter_source("picture") != ParameterSource.DEFAULT:
            raise click.UsageError("--view saves no picture. Leave out one of the two.")
        with suppress(KeyboardInterrupt):
            from hearwhere.edge.demo.watch import watch_demo

            watch_demo(view, backend)
        return
    from hearwhere.edge.demo.replay import replay_demo

    for line in replay_demo(picture, backend):
        click.echo(line)
    click.echo(f"Saved {picture}", err=True)
