"""`spacing`: each array's microphone places and channel delays."""

from dataclasses import replace

import numpy as np

from hearwhere.calibration.board import Board, Known, gap_of, how_to_clap
from hearwhere.calibration.listening.arrivals import Arrivals, reach_of, time_claps
from hearwhere.calibration.listening.faults import clipped_shares, clipping
from hearwhere.calibration.microphones import RUN_CHANNELS, check_wiring, sharp_microphones
from hearwhere.calibration.outcome import NINETY_FIVE, Outcome, Residual, Unsettled, Value
from hearwhere.calibration.scale import query_scale, speed_ratio
from hearwhere.calibration.solving import gaps
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.load import speed_of_sound
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import distances

_FEWEST_AT_END, _FEWEST_AROUND = 3, 6
_VAGUEST_M, _VAGUEST_SHARE = 0.0012, 0.03  # of a gap's 95% interval: either will do
_NOTABLY_CLIPPED, _MOST_CLIPPED = 0.15, 0.5  # of the direct sound's energy
_SOFTER = "Lower the capture gain, or clap more softly."


def calibrate_spacing(rig: Rig, audio: Floats, chosen: list[int], known: Known) -> Outcome:
    """The `chosen` arrays' `mics` and `delays_us`, from a recording (channel, sample) of claps."""
    try:
        return _calibrate(rig, audio, chosen, known)
    except Unsettled as refusal:
        if not any(clipping(audio[rig.arrays[index].columns]).any() for index in chosen):
            raise
        said = refusal.outcome
        raise Unsettled(
            f"{said.summary} The recording is clipped, which spoils claps.",
            " ".join([_SOFTER, *said.advice]),
            said,
        ) from None


def _calibrate(rig: Rig, audio: Floats, chosen: list[int], known: Known) -> Outcome:
    sharp = sharp_microphones(rig, audio)
    check_wiring(rig, sharp)
    outcome, speed = Outcome("", residual_unit="mm"), rig.speed_of_sound
    if known.temperature_c is not None:
        speed = speed_of_sound(known.temperature_c)
        outcome.rig_keys = {"temperature_c": known.temperature_c, "speed_of_sound": None}
    firsts = np.cumsum([0, *(len(array.mics) for array in rig.arrays)])
    boards = {index: Board.of(rig.arrays[index]) for index in chosen}
    shapes = {}
    for index, board in boards.items():
        claps = _usable_claps(board, audio, sharp[firsts[index] : firsts[index + 1]], outcome)
        shapes[index] = _measure(board, claps, speed, known, outcome)
    ratio = speed_ratio(boards, shapes, speed, known, outcome)
    for index, board in boards.items():
        shape = shapes[index]
        shape = replace(shape, mics=shape.mics * ratio, covariance=shape.covariance * ratio**2)
        if index not in known.lengths_m:
            query_scale(board, shape, index in known.profiled, known.marks is not None, outcome)
        _record(index, board, shape, speed, how_to_clap(board, known), outcome)
    worst = max(v.deviation or 0 for v in outcome.values if v.unit == "mm") * NINETY_FIVE
    outcome.summary = f"Every gap is known to within {worst:.2f} mm."
    outcome.facts["Speed of sound"] = f"{speed * ratio:.1f} m/s"
    if known.temperature_c is None and not known.lengths_m:
        outcome.advice.append(
            f"The gaps hold for sound at {speed:.1f} m/s, as the rig file has it; air that is 6 K "
            "warmer makes them 1% wider. Give --temperature or --length to remove that doubt."
        )
    return outcome


def _usable_claps(board: Board, audio: Floats, sharp: Floats, into: Outcome) -> Arrivals:
    """Clipping draws delays to whole samples, and alike in every clap, so residuals miss it."""
    array = board.array
    claps = time_claps(sharp, reach_of(array.mics))
    claps = claps.only(np.flatnonzero(np.median(claps.likeness, axis=1) > 0.7))
    clipped = clipped_shares(audio[array.columns], claps)
    if (count := np.sum(clipped > _NOTABLY_CLIPPED)) > len(claps) / 4:
        into.doubt(f"Array {array.name!r} clipped on {count} of {len(claps)} claps. {_SOFTER}")
    claps = replace(claps, sigmas_s=claps.sigmas_s * (1 + 4 * clipped))
    return claps.only(np.flatnonzero(clipped <= _MOST_CLIPPED))


def _measure(
    board: Board, claps: Arrivals, speed: float, known: Known, into: Outcome
) -> gaps.Shape:
    array, advice = board.array, how_to_clap(board, known)
    leads, sigmas = -claps.lags_s * speed, claps.sigmas_s * speed
    if board.rank == 3 and known.marks is None:
        raise Unsettled(
            f"Array {array.name!r} is neither a line nor flat, so claps alone cannot size it.",
            "Clap at marks whose places you have measured, and give each with --place.",
        )
    fewest = _FEWEST_AROUND if board.rank > 1 and known.marks is None else _FEWEST_AT_END
    if len(claps) < fewest:
        raise Unsettled(f"Array {array.name!r} heard too few claps ({len(claps)}).", advice)
    if known.marks is not None:
        marks = (known.marks - array.centre) @ array.rig_from_array @ board.axes.T
        shape = gaps.marked_shape(board.mics, board.rank, marks, leads, sigmas, size_only=False)
        if _vague(board, shape):
            shape = gaps.marked_shape(board.mics, board.rank, marks, leads, sigmas, size_only=True)
            into.doubt(
                f"These marks settle only the size of {array.name!r}, so its gaps keep the "
                "proportions in the rig file."
            )
    elif board.rank == 2:
        waves = leads @ np.linalg.pinv(board.mics[:, :2]).T
        misfits = np.linalg.norm(leads - waves @ board.mics[:, :2].T, axis=1)
        if np.median(misfits) > 0.35 * np.median(np.linalg.norm(leads, axis=1)):
            raise Unsettled(f"The channels of {array.name!r} are out of order.", RUN_CHANNELS)
        shape = gaps.flat_shape(board.mics[:, :2], leads, sigmas)
    else:
        counts = [int(end[0].sum()) for end in gaps.end_claps(board.mics[:, 0], leads, sigmas)]
        if min(counts) < _FEWEST_AT_END:
            raise Unsettled(
                f"Of the {len(claps)} claps that {array.name!r} heard, {max(counts)} came from one "
                f"end and {min(counts)} from the other; each end needs {_FEWEST_AT_END}.",
                f"{advice} If you did, its channels may be out of order: run "
                "`edge-calibrate channels`.",
            )
        shape = gaps.line_shape(board.mics[:, 0], leads, sigmas)
        if (np.argsort(shape.mics[:, 0]) != np.argsort(board.mics[:, 0])).any():
            raise Unsettled(f"The channels of {array.name!r} are out of order.", RUN_CHANNELS)
    into.facts[f"Claps used by {array.name}"] = f"{shape.used.sum()} of {len(claps)}"
    x, y, _ = (np.column_stack([np.cos(shape.angles), np.sin(shape.angles)]) @ board.axes[:2]).T
    into.residuals += [
        Residual(array.name, float(np.degrees(angle)), float(error * 1e3), bool(used))
        for angle, error, used in zip(np.arctan2(y, x), shape.errors_m, shape.used, strict=True)
    ]
    return shape


def _vague(board: Board, shape: gaps.Shape) -> str | None:
    for first, second in board.neighbours().tolist():
        length, sigma = gap_of(shape, first, second)
        if not NINETY_FIVE * sigma < max(_VAGUEST_M, _VAGUEST_SHARE * length):
            return (
                f"These claps leave the gap between microphones {first} and {second} of "
                f"{board.array.name!r} uncertain by {NINETY_FIVE * sigma * 1e3:.1f} mm."
            )
    return None


def _record(
    index: int, board: Board, shape: gaps.Shape, speed: float, advice: str, into: Outcome
) -> None:
    if cause := _vague(board, shape):
        raise Unsettled(cause, advice, into)
    array, drawn = board.array, distances(board.mics)
    for first, second in board.neighbours().tolist():
        length, sigma = gap_of(shape, first, second)
        figures = (drawn[first, second] * 1e3, length * 1e3, sigma * 1e3)
        into.values.append(Value(array.name, f"gap {first}-{second}", "mm", *figures))
    delays_us = shape.lates_m / speed * 1e6 + array.delays_us.mean()
    for mic, sigma_m in enumerate(shape.late_sigmas_m):
        figures = (array.delays_us[mic], delays_us[mic], sigma_m / speed * 1e6)
        into.values.append(Value(array.name, f"delay {mic}", "µs", *figures))
    if board.rank == 1 and abs(gaps.line_slopes(board.mics[:, 0], shape.lates_m)) > 0.06:
        into.doubt(
            f"The delays of {array.name!r} grow from one end to the other. Some converters do "
            "that, but so do claps that were badly aimed at one end: repeat it to be sure."
        )
    moves = (shape.mics - board.mics[:, : board.rank]) @ board.axes[: board.rank]
    into.array_keys[index] = {
        "mics": (np.round(array.local_mics + moves, 5) + 0.0).tolist(),
        "ula": None,
        "delays_us": (np.round(delays_us, 1) + 0.0).tolist(),
    }
