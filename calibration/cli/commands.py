"""The five commands. They import their work only when run, for quick help."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hearwhere.edge.cli.options import PATH, Command, force_option, rig_argument

Places = tuple[tuple[float, float, float], ...]


class _Number(click.FloatRange):
    """A range that "nan" is not in."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("is not a number.", param, ctx)
        return number


_METRES = _Number(0, 200, min_open=True)

_out = click.option(
    "--out", type=PATH, required=True, metavar="NEW", help="The rig file to create."
)


def _files(command: Command) -> Command:
    for add in (
        force_option,
        click.option("--json", is_flag=True, help="Print the report as JSON, not as a table."),
        click.option("--report", type=PATH, help="The report's page; its JSON goes beside it."),
        click.argument("recording", metavar="[REC]", type=PATH, required=False),
        rig_argument,
    ):
        command = add(command)
    return command


def _places(words: str) -> Callable[[Command], Command]:
    kind = (float, float, float)
    return click.option("--place", "places", type=kind, multiple=True, metavar="X Y Z", help=words)


_OTHER_PLACES = _places("Clap here instead, in the rig's frame. Repeat it, in the claps' order.")
_MARKS = _places("A measured mark, in the rig's frame. Repeat it; all claps are at marks.")


@click.command()
@_files
@_out
@_OTHER_PLACES
def channels(places: Places, **files: Any) -> None:
    """Find faulty channels, gains, signs, and the microphones' order and facing.

    Clap three times 1.5 m ahead of the rig, then three times on its left, then on its right.
    """
    from hearwhere.calibration import runs, session

    runs.channels(session.Files(**files), places)


@click.command()
@_files
@_out
@click.option("--array", "names", multiple=True, metavar="NAME", help="Only this one. Repeatable.")
@click.option("--temperature", type=_Number(-50, 60), metavar="CELSIUS", help="Of the air.")
@click.option(
    "--length",
    "lengths",
    type=(str, _METRES),
    multiple=True,
    metavar="NAME METRES",
    help="Between an array's two furthest microphones; it gives the speed of sound.",
)
@_MARKS
def spacing(
    names: tuple[str, ...],
    temperature: float | None,
    lengths: tuple[tuple[str, float], ...],
    places: Places,
    **files: Any,
) -> None:
    """Measure each array's gaps, and each channel's delay.

    Clap five times 2 m from each end of a line, or at 16 places round a flat board, with your
    hands at the microphones' height.
    """
    from hearwhere.calibration import runs, session

    runs.spacing(session.Files(**files), names, lengths, temperature, places)


@click.command()
@_files
@_out
@click.option(
    "--distance",
    "distances",
    type=(str, str, _METRES),
    multiple=True,
    metavar="A B METRES",
    help="A taped distance between two arrays' centres. Repeatable.",
)
@_MARKS
@click.option("--speech", is_flag=True, help="Live: ask for two minutes of talk instead of claps.")
def geometry(
    distances: tuple[tuple[str, str, float], ...], places: Places, speech: bool, **files: Any
) -> None:
    """Find each array's position and yaw, starting from the rough ones in RIG.

    Clap at 30 scattered places, or talk for two minutes as you move about. Arrays on separate
    devices need one --distance.
    """
    from hearwhere.calibration import runs, session

    runs.geometry(session.Files(**files), distances, places, speech)


@click.command()
@_files
@_out
@click.option(
    "--poses",
    type=PATH,
    required=True,
    help="A CSV file of t,x,y,yaw_deg. Live, the robot appends to it, with t in Unix time.",
)
@click.option("--duration", type=_Number(1, 600), default=60.0, help="Live: seconds to record.")
def mount(poses: Path, duration: float, **files: Any) -> None:
    """Find each array's yaw on the robot's base.

    Leave a loudspeaker talking, and drive a figure of eight with one loop round it.
    """
    from hearwhere.calibration import runs, session

    runs.mount(session.Files(**files), poses, duration)


@click.command()
@_files
@_OTHER_PLACES
def verify(places: Places, **files: Any) -> None:
    """Check in 20 seconds that RIG still matches the hardware.

    Clap as for `channels`. Exits with 0 if it matches, 1 if it does not, and 2 if the recording
    cannot tell.
    """
    from hearwhere.calibration import runs, session

    sys.exit(0 if runs.verify(session.Files(out=None, **files), places) else 1)
