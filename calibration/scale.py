"""Checking an array's measured size, which is the one thing that residuals cannot."""

import numpy as np

from hearwhere.calibration.board import AT_ENDS, Board, Known, gap_of, how_to_clap
from hearwhere.calibration.outcome import Outcome, Unsettled, Value
from hearwhere.calibration.solving import gaps
from hearwhere.edge.rig.load import speed_of_sound
from hearwhere.edge.rig.shape import distances

_QUERIED, _SMALLEST, _LARGEST = 0.025, 0.87, 1.5  # of the width in the rig file
_UNSTEADY = 0.009
_RULER_M = 0.0003
_AIR_C = (-10.0, 45.0)


def speed_ratio(
    boards: dict[int, Board],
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
        heard_m, sigma_m = gap_of(shapes[index], *divmod(int(apart.argmax()), len(apart)))
        ratio, sigma = length_m / heard_m, np.hypot(sigma_m, _RULER_M) / heard_m
        low, high = (speed_of_sound(celsius) / speed for celsius in _AIR_C)
        if known.temperature_c is not None:
            low, high = 0.997 - 3 * sigma, 1.003 + 3 * sigma
        if not low < ratio < high:
            raise Unsettled(
                f"The length given for {boards[index].array.name!r}, {length_m * 1e3:.1f} mm, "
                f"contradicts the sound, which makes it {heard_m * 1e3:.1f} mm.",
                "Measure again between its two furthest microphones, in metres. If the length is "
                f"right, the claps were too high or too low. {how_to_clap(boards[index], known)}",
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


def query_scale(board: Board, shape: gaps.Shape, made: bool, marked: bool, into: Outcome) -> None:
    """Claps that are all too high shrink every gap alike, and leave no residual to show it."""
    drawn = distances(board.mics)
    measured, sigmas = np.array([gap_of(shape, *pair) for pair in board.neighbours()]).T
    nominal = drawn[tuple(board.neighbours().T)]
    scale = measured.sum() / nominal.sum()
    # Off the axis, the same unsteadiness of the hands changes the delays several times as much.
    ends = board.rank == 1 and not marked
    unsteadiness = ends * np.mean(1 - np.abs(np.cos(shape.angles[shape.used])))
    if unsteadiness > _UNSTEADY:
        into.doubt(
            f"The claps at {board.array.name!r} differ as claps do that are too high or off its "
            f"axis, which makes every gap too small. {AT_ENDS}"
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
