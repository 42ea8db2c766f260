"""`edge-localize run`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH, keep_steady_option, method_options, rig_argument


@click.command()
@rig_argument
@click.option("--input", "recording", type=PATH, help="Replay this recording, as fast as it goes.")
@click.option("--poses", type=PATH, help="With --input: a CSV file of t,x,y,yaw_deg.")
@click.option("--duration", type=click.FloatRange(0, min_open=True), help="Seconds of audio.")
@click.option("--log", type=PATH, help="Append the lines to this file too.")
@keep_steady_option
@method_options
def run(
    rig_file: Path,
    recording: Path | None,
    poses: Path | None,
    duration: float | None,
    log: Path | None,
    keep_steady: bool,
    method: str,
    model: Path | None,
    backend: str,
) -> None:
    """Listen, and write one JSON line of sources every 64 ms."""
    if poses is not None and recording is None:
        raise click.UsageError("--poses goes with --input. Give live poses through the Python API.")

    from hearwhere.edge.daemon.loop import serve
    from hearwhere.edge.methods.base import Options
    from hearwhere.edge.methods.registry import load_method
    from hearwhere.edge.rig.load import load_rig

    rig = load_rig(rig_file)
    chosen = load_method(method, rig, Options(model, backend))
    serve(rig, chosen, recording, poses, duration, log, keep_steady)
