"""`geometry`: each array's position and yaw, from sounds at scattered places."""

import numpy as np

from hearwhere.calibration.listening.clap_observations import observe_claps
from hearwhere.calibration.listening.observations import Observations
from hearwhere.calibration.microphones import MOSTLY, check_wiring, sharp_microphones
from hearwhere.calibration.outcome import (
    NINETY_FIVE,
    Outcome,
    Residual,
    Unsettled,
    Value,
    rounded_up,
)
from hearwhere.calibration.solving.layout import Layout, Tape
from hearwhere.calibration.solving.poses import Poses, fit_poses
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.load import rotation
from hearwhere.edge.rig.model import Rig

_FEWEST, _MOST = 8, 400  # sounds
_NARROWEST_M = 0.2  # deviation of the sounds across the line that fits them best
_MOST_DEVIATIONS, _ONLY_CLAPS = 4.0, 0.9
# The deviations at which to refuse: of a position, as a share of the rig's span, and of a yaw.
_VAGUEST = {"claps": (0.035, np.radians(3.2)), "speech": (0.06, np.radians(8))}
_VAGUEST_M = 0.5  # the most that a rig file takes as `position_std_m`
_ROUGH, _ROUGH_YAW = 0.01, np.radians(1.5)
_SCATTER = "Clap 30 times, each at a new place, spread over the whole area and near each array too."
_MORE = (
    "Add claps within half a metre of the arrays, give more taped distances with --distance, or "
    "clap at marks whose places you have measured and give each with --place."
)
_TAPE_AGAIN = (
    "Measure again between the arrays' centres, and check their names and the temperature in the "
    "rig file."
)
_RECORD_AGAIN = (
    "Check that each faces as the rig file says and run `edge-calibrate channels`. Then record "
    "again with one person clapping and nothing else moving."
)
DEVICES = "If the arrays are separate boards, give each its own `device` in the rig file."


def calibrate_geometry(rig: Rig, audio: Floats, tapes: list[Tape], marks: Floats | None) -> Outcome:
    """Every array's `position` and `yaw_deg`, from a recording (channel, sample)."""
    check_observable(rig, tapes, marks)
    sharp = sharp_microphones(rig, audio)
    if (clap_share := check_wiring(rig, sharp)) > MOSTLY:
        try:
            return _solve(rig, observe_claps(rig, sharp), tapes, marks)
        except Unsettled:
            if clap_share > _ONLY_CLAPS:  # below that, they may be consonants in a dry room
                raise
    from hearwhere.calibration.listening.speech_observations import observe_speech  # slow to import

    return _solve(rig, observe_speech(rig, audio), tapes, marks)


def _solve(
    rig: Rig, observations: Observations, tapes: list[Tape], marks: Floats | None
) -> Outcome:
    observations = _enough(rig, observations, marks is not None)
    poses = fit_poses(rig, observations, tapes, marks)
    outcome = describe_fit(poses.layout)
    _check_settled(poses, outcome)
    _record(poses, outcome)
    return outcome


def check_observable(rig: Rig, tapes: list[Tape], marks: Floats | None) -> None:
    """Refuse what no recording could settle, before anyone is asked to clap."""
    for tape in tapes:
        first, second = rig.arrays[tape.first], rig.arrays[tape.second]
        drawn = float(np.linalg.norm(first.centre - second.centre))
        if not max(drawn / 2, abs(first.centre[2] - second.centre[2])) < tape.metres < 2 * drawn:
            raise Unsettled(
                f"The tape between {first.name!r} and {second.name!r}, {tape.metres:g} m, "
                f"contradicts the rig file, which has them {drawn:.2f} m apart.",
                "Give it in metres, or correct their rough positions.",
            )
    if marks is not None:
        return
    if len(rig.arrays) == 1:
        raise Unsettled(
            "One array has no other to be placed against.",
            "Use `edge-calibrate mount` for its yaw on a robot, or clap at marks whose places you "
            "have measured and give each with --place.",
        )
    if len(rig.devices) == len(rig.arrays) == 2:
        raise Unsettled(
            "Two arrays on separate devices give only bearings, and any two bearings cross.",
            "Add a third array, put both on one device, or clap at marks whose places you have "
            "measured and give each with --place.",
        )
    if len(rig.devices) == len(rig.arrays) and not tapes:
        raise Unsettled(
            "Arrays on separate devices give only bearings, which cannot tell the rig's size.",
            "Tape the distance between the two furthest, and give it as --distance A B METRES.",
        )


def _enough(rig: Rig, observations: Observations, marked: bool) -> Observations:
    observations = observations.heard_by(1 if marked else 2)
    for index, array in enumerate(rig.arrays):
        own = [subarray.array == index for subarray in rig.subarrays]
        count = int(np.isfinite(observations.doa_sigmas[:, own, 0]).any(axis=1).sum())
        if count < (_FEWEST // 2 if marked else _FEWEST):
            sounds = "claps" if observations.kind == "claps" else "claps or stretches of speech"
            raise Unsettled(
                f"Array {array.name!r} heard too few {sounds} along with the others ({count}).",
                _with_devices(rig, _SCATTER),
            )
    return observations.only(
        np.unique(np.linspace(0, len(observations) - 1, _MOST).round().astype(int))
    )


def _with_devices(rig: Rig, remedy: str) -> str:
    """Boards that are wrongly said to share a clock fail in many ways."""
    return f"{remedy} {DEVICES}" if len(rig.devices) < len(rig.arrays) else remedy


def describe_fit(layout: Layout) -> Outcome:
    """The places, residuals and counts of a fit, whatever its verdict."""
    model, inliers, outcome = layout.model, layout.inliers(), Outcome("")
    residuals, measured = (
        layout.residuals(layout.shared, layout.places),
        np.isfinite(layout.sigmas()),
    )
    rows, centres = len(model.row_subarrays), model.moved_centres(layout.shared)
    for sound, row in np.argwhere(measured[:, :rows]):
        owner = model.owners[model.row_subarrays[row]]
        array = model.rig.arrays[owner]
        x, y, _ = (layout.places[sound] - centres[owner]) @ array.rig_from_array
        angle, error = np.degrees([np.arctan2(y, x), residuals[sound, row]]).tolist()
        outcome.residuals.append(Residual(array.name, angle, error, bool(inliers[sound, row])))
    used = inliers[:, :rows].sum(axis=1) > 0.8 * measured[:, :rows].sum(axis=1)
    outcome.places = layout.places[used].round(3).tolist()
    kind = "Claps" if model.observations.kind == "claps" else "Stretches of speech"
    outcome.facts[f"{kind} used"] = f"{used.sum()} of {len(used)}"
    outcome.facts["Delays between arrays used"] = (
        f"{inliers[:, rows:].sum()} of {measured[:, rows:].sum()}" if layout.pairs.any() else "none"
    )
    for index, wall in model.observations.walls.items():
        outcome.facts[f"Wall near {model.rig.arrays[index].name!r}"] = (
            f"{wall.distance_m * 100:.0f} cm"
        )
    speed = model.rig.speed_of_sound * (1 + model.unknowns(layout.shared).speed[0])
    outcome.facts["Speed of sound"] = f"{speed:.1f} m/s"
    outcome.facts["Height of the sounds"] = f"{np.median(layout.places[:, 2]):.2f} m"
    return outcome


def _check_clocks(poses: Poses, outcome: Outcome) -> None:
    if late := poses.lateness:
        name = poses.layout.model.rig.arrays[late.array].name
        sign = f"{abs(late.seconds) * 1e3:.2f} ms {'late' if late.seconds > 0 else 'early'}"
        evidence = f"Array {name!r} is about {sign}"
    elif poses.tdoas_contradict:
        evidence = "The TDOAs between the arrays contradict their DOAs"
    else:
        return
    raise Unsettled(
        f"{evidence}, so arrays that the rig file puts on one device do not share a clock.",
        f"{DEVICES} If not, check their heights there.",
        outcome,
    )


def _check_settled(poses: Poses, outcome: Outcome) -> None:
    layout, model = poses.layout, poses.layout.model
    arrays = model.rig.arrays
    agreeing = len(outcome.places) / len(layout.places)
    sigmas = model.doa_sigmas[np.isfinite(model.doa_sigmas)]
    noise = np.median(sigmas) * layout.scales[0]
    _check_clocks(poses, outcome)
    for tape, (heard_m, sigma_m), score in zip(
        layout.tapes, poses.heard_tapes, poses.tape_scores, strict=True
    ):
        astray = abs(heard_m - tape.metres) > _MOST_DEVIATIONS * np.hypot(sigma_m, tape.sigma_m)
        if astray or _MOST_DEVIATIONS < score == poses.tape_scores.max():
            others = "the sound" if astray else "the sound and the other tapes"
            raise Unsettled(
                f"The tape between {arrays[tape.first].name!r} and {arrays[tape.second].name!r}, "
                f"{tape.metres:g} m, contradicts {others}"
                + (f", which makes it {heard_m:.2f} m." if astray else "."),
                _with_devices(model.rig, _TAPE_AGAIN),
                outcome,
            )
    if agreeing < 0.45 or noise > {"claps": 0.06, "speech": 0.15}[model.observations.kind]:
        raise Unsettled(
            "The arrays do not agree on where the sounds were, however they are placed.",
            _with_devices(model.rig, _RECORD_AGAIN),
            outcome,
        )
    places = np.array(outcome.places).reshape(-1, 3)[:, :2]
    if layout.marks is None and len(places) > 2:
        axes = np.linalg.svd(places - places.mean(axis=0), full_matrices=False)[2]
        length, width = np.ptp(np.quantile(places @ axes.T, [0.1, 0.9], axis=0), axis=0) / 2.56
        if width < _NARROWEST_M * min(1, 0.4 + model.span_m / 5):
            where = "from one spot" if length < 2 * _NARROWEST_M else "from along one line"
            raise Unsettled(f"The sounds all came {where}.", _SCATTER, outcome)
    if poses.mirrored:
        raise Unsettled(
            "The arrays stand in one line, and the sounds came from both sides of it, so its "
            "mirror image fits as well.",
            "Clap only in front of them (+x), from far left to far right and at several distances.",
            outcome,
        )
    vaguest = np.maximum(poses.unaided, poses.deviations)  # those of speech allow for its bias
    spots, yaws = np.hypot(*vaguest[:, :2].T), vaguest[:, 2]
    share, vaguest_yaw = _VAGUEST[model.observations.kind]
    # Marks also fix the rig's frame, which is never as sure as its shape.
    size_m = max(model.span_m, 0.5 if layout.marks is None else 1.2)
    excess = np.maximum(spots / (share * size_m), yaws / vaguest_yaw)
    excess = np.maximum(excess, poses.deviations[:, :2].max(axis=1) / _VAGUEST_M)
    if not excess.max() < 1:
        worst = int(np.argmax(excess))
        raise Unsettled(
            f"These {len(places)} sounds leave {arrays[worst].name!r} uncertain by "
            f"{NINETY_FIVE * spots[worst] * 100:.0f} cm and "
            f"{np.degrees(NINETY_FIVE * yaws[worst]):.0f}°.",
            _MORE if model.span_m < 2 or layout.marks is not None else f"{_SCATTER} {_MORE}",
            outcome,
        )


def _record(poses: Poses, outcome: Outcome) -> None:
    model, shared = poses.layout.model, poses.layout.shared
    centres, turns_deg = (
        model.moved_centres(shared),
        np.degrees(model.unknowns(shared).poses[:, 2]),
    )
    for index, array in enumerate(model.rig.arrays):
        position = centres[index] - rotation(turns_deg[index]) @ (array.centre - array.position)
        x, y, yaw = poses.deviations[index].tolist()
        outcome.values += [
            Value(array.name, "x", "m", array.position[0], position[0], x),
            Value(array.name, "y", "m", array.position[1], position[1], y),
        ]
        outcome.array_keys[index] = {
            "position": [*(position[:2].round(4) + 0.0).tolist(), float(array.position[2])],
            # The larger, since one figure stands for both axes.
            "position_std_m": rounded_up(max(x, y), 4),
        }
        outcome.turn(index, array, turns_deg[index], np.degrees(yaw))
    spot = np.hypot(*poses.deviations[:, :2].T).max()
    yaw = poses.deviations[:, 2].max()
    outcome.summary = (
        f"Every array is placed to within {NINETY_FIVE * spot * 100:.1f} cm and "
        f"{np.degrees(NINETY_FIVE * yaw):.1f}°."
    )
    if spot > _ROUGH * max(model.span_m, 1) or yaw > _ROUGH_YAW:
        outcome.doubt(
            f"That is rough. {_SCATTER if model.observations.kind == 'speech' else _MORE}"
        )
    if poses.layout.marks is None:
        outcome.advice.append(
            "Sound cannot tell a shift or turn of the whole rig, so those are the sketch's. "
            "Heights are unchanged."
        )
    if model.clock_is_assumed:
        outcome.advice.append(
            "The arrays name no `device`, so the intervals allow for clocks that differ slightly. "
            "If they are on one, name it in each, and solve again for narrower intervals."
        )
    for index in np.flatnonzero(np.abs(turns_deg) > 40).tolist():
        outcome.doubt(
            f"Array {model.rig.arrays[index].name!r} turned by {turns_deg[index]:.0f}°. "
            "If it does not stand so, run `edge-calibrate channels`."
        )
