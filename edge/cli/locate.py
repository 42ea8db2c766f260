"""`edge-localize locate`."""

import functools
import sys
from pathlib import Path

import click

from hearwhere.edge.cli.options import keep_steady_option, method_options, rig_argument
from hearwhere.edge.cli.shell import report
from hearwhere.edge.errors import InputError


@click.command()
@rig_argument
@click.argument("clips", metavar="CLIP...", nargs=-1, required=True)
@keep_steady_option
@method_options
def locate(
    rig_file: Path,
    clips: tuple[str, ...],
    keep_steady: bool,
    method: str,
    model: Path | None,
    backend: str,
) -> None:
    """Write one JSON line of sources for each clip, from all of its audio.

    A clip that cannot be read gets a message and no line; the others are still located.
    """
    from hearwhere.edge.capture.files import file_blocks
    from hearwhere.edge.daemon.precompile import precompiled
    from hearwhere.edge.locate import Locator
    from hearwhere.edge.methods.base import Options
    from hearwhere.edge.methods.registry import load_method
    from hearwhere.edge.outputs.lines import clip_line
    from hearwhere.edge.outputs.stdout import Stdout
    from hearwhere.edge.rig.load import load_rig

    rig = load_rig(rig_file)
    loaded = load_method(method, rig, Options(model, backend))
    locator = precompiled(rig, loaded, lambda: Locator(rig, loaded))
    stdout, status = Stdout(), 0
    for clip in clips:
        work = functools.partial(locator, functools.partial(file_blocks, clip, rig), keep_steady)
        try:
            stdout.put(clip_line(clip, precompiled(rig, loaded, work)))
        except InputError as error:
            report(error)
            status = error.exit_status
    sys.exit(status)
