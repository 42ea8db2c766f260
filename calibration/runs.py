"""Each command, from its options to its outcome."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hearwhere.calibration import stages
from hearwhere.calibration.board import Known
from hearwhere.calibration.channels import calibrate_channels
from hearwhere.calibration.geometry import calibrate_geometry, check_observable
from hearwhere.calibration.guide import Stage
from hearwhere.calibration.session import Files, Session
from hearwhere.calibration.solving.layout import Tape
from hearwhere.calibration.spacing import calibrate_spacing
from hearwhere.calibration.verify import verify_rig
from hearwhere.edge.atomic import write_atomically
from hearwhere.edge.capture.pose_file import read_poses
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.tables import read_table

_log = logging.getLogger(__name__)

Places = Sequence[tuple[float, float, float]]

_TALK_S = 120.0


def channels(files: Files, places: Places) -> None:
    """See the command."""
    session, marks = Session("channels", files), _marks(places, 2)
    audio = session.audio(stages.at_marks(places) or stages.for_channels(session.rig))
    session.conclude(lambda: calibrate_channels(session.rig, audio, marks))


def verify(files: Files, places: Places) -> bool:
    """Whether the rig file matches."""
    session, marks = Session("verify", files), _marks(places, 2)
    audio = session.audio(stages.at_marks(places) or stages.for_channels(session.rig))
    return session.conclude(lambda: verify_rig(session.rig, audio, marks)).verdict != "mismatch"


def spacing(
    files: Files,
    names: Sequence[str],
    lengths: Sequence[tuple[str, float]],
    temperature_c: float | None,
    places: Places,
) -> None:
    """See the command."""
    session = Session("spacing", files)
    chosen = sorted({session.index(name) for name in names} or range(len(session.rig.arrays)))
    lengths_m = {session.index(name): metres for name, metres in lengths}
    if len(lengths_m) < len(lengths) or not lengths_m.keys() <= set(chosen):
        raise InputError("--length names an array twice, or one that --array leaves out. Drop it.")
    known = Known(lengths_m, temperature_c, _marks(places, 2), session.profiled())
    audio = session.audio(stages.at_marks(places) or stages.for_spacing(session.rig, chosen))
    session.conclude(lambda: calibrate_spacing(session.rig, audio, chosen, known))


def geometry(
    files: Files, distances: Sequence[tuple[str, str, float]], places: Places, speech: bool
) -> None:
    """See the command."""
    session, marks = Session("geometry", files), _marks(places, 4)
    tapes = [Tape(session.index(a), session.index(b), metres) for a, b, metres in distances]
    if any(tape.first == tape.second for tape in tapes):
        raise InputError("--distance names one array twice. Give the two that the tape spans.")
    if files.recording is None:
        check_observable(session.rig, tapes, marks)
    asked = stages.at_marks(places) or stages.for_geometry(session.rig, speech)
    audio = session.audio(asked, None if asked[0].claps else _TALK_S)
    session.conclude(lambda: calibrate_geometry(session.rig, audio, tapes, marks))


def mount(files: Files, poses: Path, seconds: float) -> None:
    """See the command."""
    from hearwhere.calibration.mount import HOW, calibrate_mount  # slow to import

    session = Session("mount", files, poses)
    if files.recording is None and not poses.exists():
        raise InputError(f"{poses}: does not exist. Start logging the robot's poses to it first.")
    audio = session.audio([Stage(HOW)], seconds)
    if session.began is not None and session.recording is not None:
        kept = session.recording.with_suffix(".poses.csv")
        _keep_poses(poses, kept, session.began, audio.shape[1] / RATE_HZ)
        poses = kept
    rows = np.array(read_poses(poses, audio.shape[1] / RATE_HZ))
    session.conclude(lambda: calibrate_mount(session.rig, audio, rows))


def _keep_poses(log: Path, kept: Path, began: float, seconds: float) -> None:
    """Copy the poses of a live run, with time counted from the start of its recording."""
    columns, lines = ("t", "x", "y", "yaw_deg"), ["t,x,y,yaw_deg"]
    for row in read_table(log, columns):
        if row.cells.get("yaw_deg"):  # the logger may be in the middle of its last line
            t, *pose = (row.number(column) for column in columns)
            if -2 < t - began < seconds + 2:
                lines.append(",".join([f"{t - began:.4f}", *map(str, pose)]))
    if len(lines) < 3:
        raise InputError(
            f"{log}: has no poses from while the recording ran, which began at Unix time "
            f"{began:.3f}. Log t in Unix time, and flush each line."
        )
    write_atomically(kept, "\n".join([*lines, ""]).encode())
    _log.info("Kept the poses in %s.", kept)


def _marks(places: Places, fewest: int) -> Floats | None:
    if not places:
        return None
    if not all(math.isfinite(value) and abs(value) < 100 for place in places for value in place):
        raise InputError("A --place is over 100 m out, or not a number. Give x, y and z in metres.")
    if len(set(places)) < fewest:
        raise InputError(f"--place gives too few marks to settle anything. Give {fewest} or more.")
    return np.array(places)
