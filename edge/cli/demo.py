"""`edge-localize demo`."""

from contextlib import suppress
from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH, backend_option, force_option
from hearwhere.edge.output_files import free_names
from hearwhere.edge.outputs.registry import OUTPUTS

_PICTURE = Path("hearwhere-demo.png")


@click.command()
@click.option(
    "--picture", type=PATH, help="Where to save it.  [default: hearwhere-demo.png, or a free name]"
)
@force_option
@click.option(
    "--view",
    is_flag=False,
    flag_value=OUTPUTS["view"].bare,
    metavar=OUTPUTS["view"].metavar,
    help="Instead, play it in a loop and show it live to a browser, until Ctrl-C.",
)
@backend_option
def demo(picture: Path | None, force: bool, view: str | None, backend: str) -> None:
    """Replay a shipped recording, and show the estimates beside the truth."""
    if view is not None:
        if picture is not None:
            raise click.UsageError("--view saves no picture. Leave out one of the two.")
        with suppress(KeyboardInterrupt):
            from hearwhere.edge.demo.watch import watch_demo

            watch_demo(view, backend)
        return
    from hearwhere.edge.demo.replay import replay_demo

    if picture is None:
        picture = _PICTURE if force else free_names(Path(_PICTURE.stem), [_PICTURE.suffix])[0]
    for line in replay_demo(picture, force, backend):
        click.echo(line)
    click.echo(f"Saved {picture}", err=True)
