"""`mount`: each array's yaw on the robot's base, from one fixed sound and the robot's poses."""

import numpy as np

from hearwhere.calibration.listening.speech_observations import observe_speech
from hearwhere.calibration.microphones import check_wiring, sharp_microphones
from hearwhere.calibration.outcome import NINETY_FIVE, Outcome, Residual, Unsettled
from hearwhere.calibration.solving.drive import Drive
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Rig

_FEWEST, _VAGUEST_DEG, _ROUGH_DEG = 20, 3.5, 2.0
HOW = (
    "Leave a loudspeaker playing speech at about the array's height, away from the walls, and for "
    "a minute drive a figure of eight with one loop round it, about 1 m away."
)


def calibrate_mount(rig: Rig, audio: Floats, poses: Floats) -> Outcome:
    """Every array's `yaw_deg`. `poses` has rows of t, x, y and yaw_deg."""
    check_wiring(rig, sharp_microphones(rig, audio))
    for steady in (False, True):  # a steady sound counts if nothing else does
        observations = observe_speech(rig, audio, most_pieces=1, steady=steady).heard_by(1)
        covered = (observations.times_s > poses[0, 0]) & (observations.times_s < poses[-1, 0])
        observations = observations.only(np.flatnonzero(covered))
        if len(observations) >= 2 * _FEWEST:
            break
    if len(observations) < _FEWEST:
        raise Unsettled("The sound was heard for under 8 s of the time that the poses cover.", HOW)
    drive = Drive(rig, observations, poses)
    drive.fit()
    outcome, inliers = Outcome(""), drive.inliers()
    residuals_deg, angles_deg = np.degrees(drive.residuals()), np.degrees(drive.angles())
    for moment, row in np.argwhere(np.isfinite(drive.sigmas)):
        name = rig.arrays[drive.row_arrays[row]].name
        figures = float(angles_deg[moment, row]), float(residuals_deg[moment, row])
        outcome.residuals.append(Residual(name, *figures, bool(inliers[moment, row])))
    x, y, z = drive.source()
    outcome.facts["Bearings used"] = f"{inliers.sum()} of {len(outcome.residuals)}"
    outcome.facts["The sound, in the poses' frame"] = f"x {x:.2f} m, y {y:.2f} m, {z:.1f} m high"
    if (
        inliers.sum() < 0.6 * len(outcome.residuals)
        or np.median(np.abs(residuals_deg[inliers])) > 7
    ):
        raise Unsettled(
            "The bearings do not point at one fixed sound from these poses.",
            "Silence other sounds, and check that the poses are the rig's, in metres and degrees "
            "counter-clockwise, with t counted from the start of the recording.",
            outcome,
        )
    turns_deg, sigmas_deg = np.degrees(drive.turns())
    if not sigmas_deg.max() < _VAGUEST_DEG:
        raise Unsettled(
            f"This drive leaves the yaw uncertain by {NINETY_FIVE * sigmas_deg.max():.0f}°. "
            "Turning on the spot cannot tell the array's yaw from the direction of the sound.",
            HOW,
            outcome,
        )
    for index, array in enumerate(rig.arrays):
        outcome.turn(index, array, turns_deg[index], sigmas_deg[index])
    outcome.summary = f"The yaw is known to within {NINETY_FIVE * sigmas_deg.max():.1f}°."
    if sigmas_deg.max() > _ROUGH_DEG:
        outcome.doubt(f"That is rough. {HOW}")
    return outcome
