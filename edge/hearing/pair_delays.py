"""The delay between each pair of microphones over time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Ints
from hearwhere.edge.errors import InputError
from hearwhere.edge.features.pairs import LONGEST_DELAY, all_pairs
from hearwhere.edge.frontend.channels import Corrector
from hearwhere.edge.methods import fsgcc_cnn, fsgcc_svd, fsgcc_wsvd
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.correlations import Cleaner, Correlator, read_delay
from hearwhere.edge.methods.error_model import refuse_model
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import distances

_WITHOUT_MODEL: dict[str, Cleaner | None] = {
    "gcc-phat": None,
    "fsgcc-svd": fsgcc_svd.CLEANER,
    "fsgcc-wsvd": fsgcc_wsvd.CLEANER,
}


@dataclass(frozen=True, slots=True)
class PairDelay:
    """The loudest sound's delay between two channels. Both figures are None if none is heard."""

    channels: tuple[int, int]  # of the recording
    delay_s: float | None  # positive when the first channel hears it later
    peak: float | None  # the cleaned correlation there: about 1 with no noise or echo


@dataclass(frozen=True, slots=True)
class DelayStep:
    """The delays in the 96 ms that end `t` seconds from the start."""

    t: float
    pairs: list[PairDelay]


def pair_delays(
    rig: Rig,
    blocks: Iterable[Block],
    method: str = "fsgcc-cnn",
    options: Options = Options(),  # noqa: B008 (it is frozen)
    channels: Iterable[tuple[int, int]] = (),
) -> Iterator[DelayStep]:
    """The delays in each of `blocks`, as from `file_blocks` or `array_blocks`.

    Without `channels`, the pairs are all those that share a sample clock and are within reach.
    """
    devices = np.concatenate([np.full(len(array.mics), array.device) for array in rig.arrays])
    pairs = np.array([_named_pair(rig, devices, *pair) for pair in channels])
    if len(pairs) == 0:
        pairs = _usable_pairs(rig, devices)
    correlator = Correlator(rig.mics, pairs, rig.speed_of_sound, load_cleaner(method, options))
    return _steps(rig, blocks, correlator, rig.columns[pairs])


def load_cleaner(method: str, options: Options) -> Cleaner | None:
    """How one of the GCC methods cleans a pair's correlation."""
    if method == "fsgcc-cnn":
        return fsgcc_cnn.open_cleaner(options)[0]
    if method not in _WITHOUT_MODEL:
        raise InputError(
            f"The method {method!r} gives no delays. Use fsgcc-cnn, {', '.join(_WITHOUT_MODEL)}."
        )
    refuse_model(method, options.model)
    return _WITHOUT_MODEL[method]


def _steps(
    rig: Rig, blocks: Iterable[Block], correlator: Correlator, channels: Ints
) -> Iterator[DelayStep]:
    correct, samples = Corrector(rig), 0
    for block in blocks:
        if any(block.dropout) or not all(block.valid):
            correlator.front.restart()
        corrected = correct(correct.microphones(block.samples))
        curves = correlator(corrected) if all(block.valid) else {}
        samples += block.skipped * STEP_SAMPLES + block.samples.shape[1]
        delays = []
        for pair, (first, second) in enumerate(channels.tolist()):
            if pair in curves:
                delay_s, peak = read_delay(curves[pair])
                delays.append(PairDelay((first, second), round(delay_s, 8), round(peak, 3)))
            else:
                delays.append(PairDelay((first, second), None, None))
        yield DelayStep(samples / RATE_HZ, delays)


def _usable_pairs(rig: Rig, devices: Ints) -> Ints:
    pairs = all_pairs(len(rig.mics))
    first, second = pairs.T
    near = distances(rig.mics)[first, second] * RATE_HZ / rig.speed_of_sound <= LONGEST_DELAY
    shared = devices[first] == devices[second]
    # With none in reach, keep them all, for `Correlator` to refuse.
    return np.asarray(pairs[shared & near if (shared & near).any() else shared])


def _named_pair(rig: Rig, devices: Ints, first: int, second: int) -> tuple[int, int]:
    columns = rig.columns.tolist()
    if first == second or first not in columns or second not in columns:
        raise InputError(
            f"{rig.origin}: channels {first} and {second} are not two of its microphones. "
            f"Choose from {', '.join(map(str, sorted(columns)))}."
        )
    pair = columns.index(first), columns.index(second)
    if devices[pair[0]] != devices[pair[1]]:
        raise InputError(
            f"{rig.origin}: channels {first} and {second} are on different devices, whose clocks "
            "drift apart. Choose two channels of one device."
        )
    return pair
