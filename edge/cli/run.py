"""`edge-localize run` and `record`."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hearwhere.edge.cli.options import (
    PATH,
    Command,
    keep_steady_option,
    method_options,
    rig_argument,
)
from hearwhere.edge.outputs.registry import OUTPUTS, STDOUT_NAMES


def _daemon_options(*left_out: str) -> Callable[[Command], Command]:
    options = [
        click.option(
            "--duration", type=click.FloatRange(0, min_open=True), help="Seconds of audio."
        ),
        click.option("--quiet", is_flag=True, help="Write no lines to stdout."),
        *(
            click.option(
                f"--{name}", metavar=entry.metavar, help=entry.help, **_bare_form(entry.bare)
            )
            for name, entry in OUTPUTS.items()
            if name not in left_out
        ),
        click.option(
            "--log-size",
            type=click.FloatRange(0.01, 1e9),
            metavar="MB",
            help="The cap on a log with its older parts.  [default: 500 live, none in replay]",
        ),
        click.option(
            "--mcap-size",
            "mcap_mb",
            type=click.FloatRange(1, 1e9),
            metavar="MB",
            help="The cap on the MCAP files together.  [default: 500 live, none in replay]",
        ),
        click.option(
            "--utterances-size",
            "utterances_mb",
            type=click.FloatRange(1, 1e9),
            metavar="MB",
            help="The cap on the utterances together.  [default: 500 live, none in replay]",
        ),
        click.option(
            "--odas-config", type=PATH, help="Send ODAS's audio in the format that this .cfg names."
        ),
        click.option(
            "--group-readable",
            is_flag=True,
            help="Let the group read new log and MCAP files, and the audio socket.",
        ),
        keep_steady_option,
        method_options,
    ]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _bare_form(value: str | None) -> dict[str, Any]:
    return {} if value is None else {"is_flag": False, "flag_value": value, "callback": _not_a_rig}


def _not_a_rig(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value is not None and value.lower().endswith(".toml"):
        raise click.BadParameter(f"{value} is taken for its port. Put the rig first.")
    return value


@click.command()
@rig_argument
@click.option("--input", "recording", type=PATH, help="Replay this recording, as fast as it goes.")
@click.option("--real-time", is_flag=True, help="With --input: replay at the pace of capture.")
@click.option("--poses", type=PATH, help="With --input: a CSV file of t,x,y,yaw_deg.")
@_daemon_options()
def run(**options: Any) -> None:
    """Listen, and write one JSON line of sources every 64 ms."""
    if options["recording"] is None and options["poses"] is not None:
        raise click.UsageError("--poses goes with --input. Send live poses to --socket.")
    if options["recording"] is None and options["real_time"]:
        raise click.UsageError("--real-time goes with --input.")
    options["real_time"] |= None not in (options["recording"], options["view"])
    if options["recording"] is not None and not options["real_time"]:
        gc.set_threshold(500_000)  # more than a start allocates; a replay can bear long pauses
    _serve(**options)


@click.command()
@rig_argument
@click.argument("record", metavar="FILE.wav")
@_daemon_options("record")
def record(**options: Any) -> None:
    """Like run, and save the audio with its rig, so that a replay gives the same sources."""
    _serve(**options)


def _serve(
    rig_file: Path,
    method: str,
    model: Path | None,
    backend: str,
    duration: float | None,
    log_size: float | None,
    odas_config: Path | None,
    **options: Any,
) -> None:
    from hearwhere.edge.daemon.stopping import leave_on_signals

    leave_on_signals()

    from hearwhere.edge.daemon.loop import Job, serve
    from hearwhere.edge.methods.base import Options
    from hearwhere.edge.methods.registry import load_method
    from hearwhere.edge.rig.load import load_rig

    targets = {name: options.pop(name.replace("-", "_")) for name in OUTPUTS}
    outputs = {name: target for name, target in targets.items() if target is not None}
    options["quiet"] |= outputs.get("speaker-pcm") in STDOUT_NAMES
    if odas_config is not None:
        from hearwhere.edge.setup.odas_file import read_audio_formats

        options["odas_formats"] = read_audio_formats(odas_config)
    job = Job(duration_s=duration, outputs=outputs, log_mb=log_size, **options)
    rig = load_rig(rig_file)
    serve(rig, load_method(method, rig, Options(model, backend)), job)
