"""`spacing`: each array's microphone places and channel delays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hearwhere.calibration.listening.arrivals import reach_of, time_claps
from hearwhere.calibration.microphones import RUN_CHANNELS, check_wiring, sharp_microphones
from hearwhere.calibration.outcome import NINETY_FIVE, Outcome, Residual, Unsettled, Value
from hearwhere.calibration.solving import gaps
from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.rig.load import speed_of_sound
from hearwhere.edge.rig.model import Array, Rig
from hearwhere.edge.rig.shape import distances, principal_axes

_FEWEST_AT_END, _FEWEST_AROUND = 3, 6
_VAGUEST_M, _VAGUEST_SHARE = 0.0012, 0.03  # of a gap's 95% interval: either will do
_QUERIED, _SMALLEST, _LARGEST = 0.025, 0.87, 1.5  # of the width in the rig file
_UNSTEADY = 0.009
_RULER_M = 0.0003
_AIR_C = (-10.0, 45.0)
_AT_ENDS = (
    "Clap five times about 2 m from each end, on the line through the microphones and with your "
    "hands at their height."
)
_AROUND = "Clap at 16 places all round the board, about 1.5 m away, with your hands level with it."
_AT_MARKS = "Clap at six or more marks, spread as widely to both sides of the array as you can."


@dataclass(frozen=True)
class Known:
    """What the user has measured by other means. Arrays are given by index."""

    lengths_m: Mapping[int, float]  # between an array's two furthest microphones
    temperature_c: float | None = None
    marks: Floats | None = None  # (mark, 3) in the rig's frame
    profiled: Collection[int] = ()  # arrays whose microphones come from a board's profile


@dataclass(frozen=True)
class _Board:
    """An array on its own principal axes."""

    array: Array
    axes: Floats  # (3, 3) rows, in the array's frame
    mics: Floats  # (mic, 3) about the centre
    rank: int

    @classmethod
    def of(cls, array: Array) -> "_Board":
        axes, spreads = principal_axes(array.local_mics, np.eye(3))
        mics = (array.local_mics - array.local_mics.mean(axis=0)) @ axes.T
        return cls(array, axes, mics, int(np.count_nonzero(spreads)))

    def neighbours(self) -> Ints:
        """(gap, 2): along a line, or each microphone with its two nearest."""
        if self.rank == 1:
            order = np.argsort(self.mics[:, 0])
            pairs = np.column_stack([order[:-1], order[1:]])
        else:
            nearest = np.argsort(distances(self.mics), axis=1)[:, 1:3]
            pairs = np.column_stack([np.repeat(np.arange(len(self.mics)), 2), nearest.ravel()])
        return np.unique(np.sort(pairs, axis=1), axis=0)


def calibrate_spacing(rig: Rig, audio: Floats, chosen: list[int], known: Known) -> Outcome:
    """The `chosen` arrays' `mics` and `delays_us`, from a recording (channel, sample) of claps."""
    sharp = sharp_microphones(rig, audio)
    check_wiring(rig, sharp)
    outcome, speed = Outcome("", residual_unit="mm"), rig.speed_of_sound
    if known.temperature_c is not None:
        speed = speed_of_sound(known.temperature_c)
        outcome.rig_keys = {"temperature_c": known.temperature_c, "speed_of_sound": None}
    firsts = np.cumsum([0, *(len(array.mics) for array in rig.arrays)])
    boards = {index: _Board.of(rig.arrays[index]) for index in chosen}
    shapes = {
        index: _measure(board, sharp[firsts[index] : firsts[index + 1]], speed, known, outcome)
        for index, board in boards.items()
    }
    ratio = _speed_ratio(boards, shapes, speed, known, outcome)
    for index, board in boards.items():
        shape = shapes[index]
        shape = replace(shape, mics=shape.mics * ratio, covariance=shape.covariance * ratio**2)
        if index not in known.lengths_m:
            _query_scale(board, shape, index in known.profiled, known.marks is not None, outcome)
        _record(index, board, shape, speed, _advice(board, known), outcome)
    worst = max(v.deviation or 0 for v in outcome.values if v.unit == "mm") * NINETY_FIVE
    outcome.summary = f"Every gap is known to within {worst:.2f} mm."
    outcome.facts["Speed of sound"] = f"{speed * ratio:.1f} m/s"
    if known.temperature_c is None and not known.lengths_m:
        outcome.advice.append(
            f"The gaps hold for sound at {speed:.1f} m/s, as the rig file has it; air that is 6 K "
            "warmer makes them 1% wider. Give --temperature or --length to remove that doubt."
        )
    return outcome


def _advice(board: _Board, known: Known) -> str:
    return _AT_MARKS if known.marks is not None else _AT_ENDS if board.rank == 1 else _AROUND


def _measure(board: _Board, sharp: Floats, speed: float, known: Known, into: Outcome) -> gaps.Shape:
    array, advice = board.array, _advice(board, known)
    claps = time_claps(sharp, reach_of(array.mics))
    claps = claps.only(np.flatnonzero(np.median(claps.likeness, axis=1) > 0.7))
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


def _gap(shape: gaps.Shape, first: int, second: int) -> tuple[float, float]:
    """The distance between two microphones, and its deviation."""
    step = shape.mics[second] - shape.mics[first]
    length, slopes = float(np.linalg.norm(step)), np.zeros_like(shape.mics)
    slopes[second], slopes[first] = step / length, -step / length
    return length, float(np.sqrt(slopes.ravel() @ shape.covariance @ slopes.ravel()))


def _vague(board: _Board, shape: gaps.Shape) -> str | None:
    for first, second in board.neighbours().tolist():
        length, sigma = _gap(shape, first, second)
        if not NINETY_FIVE * sigma < max(_VAGUEST_M, _VAGUEST_SHARE * length):
            return (
                f"These claps leave the gap between microphones {first} and {second} of "
                f"{board.array.name!r} uncertain by {NINETY_FIVE * sigma * 1e3:.1f} mm."
            )
    return None


def _speed_ratio(
    boards: dict[int, _Board],
    shapes: dict[int, gaps.Shape],
    speed: float,
    known: Known,
    into: Outcome,
) -> float:
    """Sound gives only length over speed, so a length gives the speed."""
    if not known.lengths_m:
        return 1.0
    rows = []
    for index, length_m in known.lengths_m.items():
        apart = distances(boards[index].mics)
        heard_m, sigma_m = _gap(shapes[index], *divmod(int(apart.argmax()), len(apart)))
        ratio, sigma = length_m / heard_m, np.hypot(sigma_m, _RULER_M) / heard_m
        low, high = (speed_of_sound(celsius) / speed for celsius in _AIR_C)
        if known.temperature_c is not None:
            low, high = 0.997 - 3 * sigma, 1.003 + 3 * sigma
        if not low < ratio < high:
            raise Unsettled(
                f"The length given for {boards[index].array.name!r}, {length_m * 1e3:.1f} mm, "
                f"contradicts the sound, which makes it {heard_m * 1e3:.1f} mm.",
                "Measure again between its two furthest microphones, in metres. If the length is "
                f"right, the claps were too high or too low. {_advice(boards[index], known)}",
                into,
            )
        rows.append((ratio, sigma**-2))
    if known.temperature_c is not None:
        return 1.0
    ratios, weights = np.array(rows).T
    ratio = float(ratios @ weights / weights.sum())
    into.rig_keys = {"speed_of_sound": round(speed * ratio, 1), "temperature_c": None}
    deviation = float(speed / np.sqrt(weights.sum()))
    into.values.append(Value("", "speed of sound", "m/s", speed, speed * ratio, deviation))
    return ratio


def _query_scale(board: _Board, shape: gaps.Shape, made: bool, marked: bool, into: Outcome) -> None:
    """Claps that are all too high shrink every gap alike, and leave no residual to show it."""
    drawn = distances(board.mics)
    measured, sigmas = np.array([_gap(shape, *pair) for pair in board.neighbours()]).T
    nominal = drawn[tuple(board.neighbours().T)]
    scale = measured.sum() / nominal.sum()
    # Off the axis, the same unsteadiness of the hands changes the delays several times as much.
    ends = board.rank == 1 and not marked
    unsteadiness = ends * np.mean(1 - np.abs(np.cos(shape.angles[shape.used])))
    if unsteadiness > _UNSTEADY:
        into.doubt(
            f"The claps at {board.array.name!r} differ as claps do that are too high or off its "
            f"axis, which makes every gap too small. {_AT_ENDS}"
        )
    if abs(scale - 1) < _QUERIED:
        return
    alike = bool((np.abs(measured - scale * nominal) < 2 * sigmas + 2e-4).all())
    cause = (
        f"Array {board.array.name!r} measures {abs(scale - 1):.1%} "
        f"{'smaller' if scale < 1 else 'larger'} than "
        f"{'its board is made' if made else 'the rig file says'}."
    )
    remedy = (
        "Check it with a ruler, and give the distance between its end microphones with --length."
    )
    if scale < 1 and not marked:
        cause += (
            f" Claps {np.degrees(np.arccos(scale)):.0f}° too high or off its axis would do that."
        )
        remedy = f"Clap again with your hands at its height. Or {remedy[0].lower()}{remedy[1:]}"
    surely = (made and alike) or (unsteadiness > 1.3 * _UNSTEADY and scale < 1 - 2 * _QUERIED)
    if not _SMALLEST < scale < _LARGEST or (surely and scale < 1 and not marked):
        raise Unsettled(cause, remedy, into)
    if alike or abs(scale - 1) > 2 * _QUERIED:
        into.doubt(f"{cause} {remedy}")


def _record(
    index: int, board: _Board, shape: gaps.Shape, speed: float, advice: str, into: Outcome
) -> None:
    if cause := _vague(board, shape):
        raise Unsettled(cause, advice, into)
    array, drawn = board.array, distances(board.mics)
    for first, second in board.neighbours().tolist():
        length, sigma = _gap(shape, first, second)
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
