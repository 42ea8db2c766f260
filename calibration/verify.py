"""`verify`: whether a rig file still matches the hardware."""

from dataclasses import replace

import numpy as np

from hearwhere.calibration.channels import calibrate_channels
from hearwhere.calibration.geometry import DEVICES, describe_fit
from hearwhere.calibration.listening.clap_observations import observe_claps
from hearwhere.calibration.listening.observations import Observations
from hearwhere.calibration.microphones import sharp_microphones
from hearwhere.calibration.outcome import Outcome, Unsettled
from hearwhere.calibration.solving.changes import Change, Kind, compare
from hearwhere.calibration.solving.layout import MARK_SIGMA_M
from hearwhere.calibration.solving.order import visits
from hearwhere.calibration.solving.sensor_model import SensorModel
from hearwhere.calibration.stances import guided_stances
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import principal_axes

_LONGEST, _SHORTEST = 1.12, 0.6  # of a direction that should be a unit vector
_STANCE_SIGMAS_M = np.array([0.22, 0.22, 0.15])  # a height is easier to judge than a distance
_MOST_RIVALS = 3
# For each kind of change: its name, its scale and unit, and the bound that says nothing.
_BOUNDS: dict[Kind, tuple[str, float, str, float]] = {
    "shift": ("shift", 100, " cm", 100),
    "turn": ("turn", np.degrees(1), "°", 60),
    "height": ("height error", 100, " cm", 100),
    "tilt": ("tilt", np.degrees(1), "°", 60),
}
_GEOMETRY = "Run `edge-calibrate geometry`."
_MOUNT = "Correct its `yaw_deg`, or run `edge-calibrate mount`."
_MEASURE = (
    "Measure its height and tilt, and correct `position`, `pitch_deg` and `roll_deg`. If they are "
    "right, clap again with your hands at the height that the rig file gives it."
)


def verify_rig(rig: Rig, audio: Floats, marks: Floats | None) -> Outcome:
    """The verdict is "mismatch" if anything is found. It changes no key."""
    try:
        outcome = calibrate_channels(rig, audio, marks)
    except Unsettled as refusal:
        if not refusal.outcome.findings:
            raise
        outcome = replace(refusal.outcome, advice=[])
    outcome.array_keys, outcome.turns_deg = {}, {}
    if outcome.findings:
        outcome.doubts, outcome.advice = [], ["Run `edge-calibrate channels` to correct the rig."]
    else:
        observations = observe_claps(rig, sharp_microphones(rig, audio))
        _check_sizes(rig, observations, outcome)
        if not outcome.findings:
            unseen = _check_poses(rig, observations, marks, outcome)
            outcome.summary = f"The rig file matches these claps. {unseen}"
    if outcome.findings:
        outcome.summary, outcome.verdict = " ".join(outcome.findings), "mismatch"
    return outcome


def _check_sizes(rig: Rig, observations: Observations, outcome: Outcome) -> None:
    """No sound is later between two microphones than it takes to cross from one to the other."""
    lengths = np.sort(np.linalg.norm(observations.doas, axis=2), axis=0)[-2:][0]
    for subarray, length in zip(rig.subarrays, lengths, strict=True):
        if length > _LONGEST or (length < _SHORTEST and len(rig.subarrays) == 1):
            outcome.findings.append(
                f"Array {rig.arrays[subarray.array].name!r} sounds {length:.2f} times as wide as "
                "the rig file says."
            )
            outcome.advice = ["Check its sample rate, and run `edge-calibrate spacing`."]


def _check_poses(
    rig: Rig, observations: Observations, marks: Floats | None, outcome: Outcome
) -> str:
    """Add any change to the findings. Gives the words for what the claps could not rule out."""
    places = np.array([stance.place for stance in guided_stances(rig)]) if marks is None else marks
    observations = observations.heard_by(len(rig.subarrays))
    if len(observations) < len(places):
        raise Unsettled("Too few claps were heard by every array.", "Clap louder.", outcome)
    runs = visits(observations.doas.reshape(len(observations), -1), len(places))
    places = np.repeat(places, [run.stop - run.start for run in runs], axis=0)
    # The guide's places are counted from the arrays, so they go along with one that is alone.
    anchored = len(rig.arrays) > 1 or marks is not None
    kinds: list[Kind] = ["turn", "tilt", "lateness"]
    kinds += ["shift", "shift and turn"] if anchored else []
    kinds += ["height"] if anchored or rig.knows_height else []
    sigmas_m = _STANCE_SIGMAS_M if marks is None else np.full(3, MARK_SIGMA_M)
    comparison = compare(SensorModel(rig, observations), places, sigmas_m, kinds)
    fit = describe_fit(comparison.layout)
    outcome.residuals, outcome.residual_unit = fit.residuals, fit.residual_unit
    outcome.places = fit.places
    if found := comparison.found:
        first, *rivals = (_in_words(rig, change) for change in found[:_MOST_RIVALS])
        outcome.findings.append(f"Array {first}.")
        outcome.findings += [f"Or else {rival}." for rival in rivals]
        outcome.advice = list(
            dict.fromkeys(_remedy(rig, change) for change in found[:_MOST_RIVALS])
        )
    if not comparison.agrees:
        outcome.findings.append("The arrays disagree on where the claps were, whichever one moves.")
        outcome.advice = [_GEOMETRY]
    return " ".join(_unseen(rig, comparison.changes, index) for index in range(len(rig.arrays)))


def _in_words(rig: Rig, change: Change) -> str:
    name, sizes = repr(rig.arrays[change.array].name), change.sizes
    if change.kind == "height":
        return f"{name} is about {abs(sizes[0]) * 100:.0f} cm above or below its stated height"
    if change.kind == "tilt":
        return f"{name} is tilted by about {np.degrees(np.linalg.norm(sizes)):.0f}°"
    if change.kind == "lateness":
        return f"{name} is {abs(sizes[0]) / rig.speed_of_sound * 1e3:.2f} ms off its device's clock"
    moves = []
    if "shift" in change.kind:
        x, y = np.round(sizes[:2] * 100).astype(int)
        moves.append(f"moved by about {np.hypot(x, y):.0f} cm ({x:+d} in x, {y:+d} in y)")
    if "turn" in change.kind:
        moves.append(f"turned by about {np.degrees(sizes[-1]):+.0f}°")
    return f"{name} has {' and '.join(moves)}"


def _remedy(rig: Rig, change: Change) -> str:
    if change.kind == "lateness":
        return DEVICES
    if change.kind in ("height", "tilt"):
        return _MEASURE
    return _GEOMETRY if len(rig.arrays) > 1 else _MOUNT


def _unseen(rig: Rig, changes: list[Change], index: int) -> str:
    """What of one array may still be wrong."""
    bounds = {change.kind: change.bound for change in changes if change.array == index}
    unseen = []
    for kind, (words, scale, unit, useless) in _BOUNDS.items():
        bound = bounds.get(kind, np.inf) * scale
        unseen.append(f"a {words} under {bound:.0f}{unit}" if bound < useless else f"any {words}")
    array = rig.arrays[index]
    if not principal_axes(array.mics, array.rig_from_array.T)[1][1]:
        unseen.append("any tilt about its own line, which moves no microphone")
    return f"For {array.name!r} they cannot rule out {', '.join(unseen[:-1])}, or {unseen[-1]}."
