"""Capture from all of a rig's devices, lined up in time."""

import logging
import select
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing

import numpy as np

from hearwhere.edge.capture.alsa import AlsaDevice, Overrun
from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.timeline import Timeline
from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.rig.model import Rig

_log = logging.getLogger(__name__)

_STALL_S = 3.0
_SKEW_S = 0.005  # devices further apart than this are lined up again


def live_blocks(
    rig: Rig, before_start: Callable[[], None] = lambda: None
) -> Generator[Block, None, None]:
    """Blocks as they are captured, on the first device's clock.

    `before_start` runs once the devices are open and checked, for slow set-up.
    """
    for array in rig.arrays:
        if rig.devices[array.device].name is None:
            raise InputError(
                f"{rig.origin}: array {array.name!r} has no device. Add one from `arecord -L`, "
                'such as device = "hw:CARD=Array", or replay a file with --input.'
            )
    with ExitStack() as stack:
        devices = [stack.enter_context(closing(AlsaDevice(d, rig.origin))) for d in rig.devices]
        timelines = [
            Timeline(d.width, a.rate_hz) for d, a in zip(rig.devices, devices, strict=True)
        ]
        poller = select.poll()
        for device in devices:
            for descriptor in device.descriptors:
                poller.register(*descriptor)
        before_start()
        heard = [time.monotonic()] * len(devices)
        steps = 0
        while True:
            for index, (device, timeline) in enumerate(zip(devices, timelines, strict=True)):
                if _drain(device, timeline):
                    heard[index] = time.monotonic()
                elif time.monotonic() - heard[index] > _STALL_S:
                    raise HearwhereError(
                        f"{device.name} has sent no audio for {_STALL_S:g} s. Replug it."
                    )
            _line_up(timelines)
            while all(timeline.ready for timeline in timelines):
                steps += 1
                yield _block(timelines, steps)
            events = poller.poll(200)
            for device in devices:
                device.acknowledge(events)


def _drain(device: AlsaDevice, timeline: Timeline) -> bool:
    """Move all that is waiting; whether the device showed any life."""
    alive = False
    while True:
        try:
            captured = device.read()
        except Overrun:
            _log.warning("%s overran: some audio was lost.", device.name)
            timeline.lose_track()
            alive = True
            continue
        if captured is None:
            return alive
        timeline.add(*captured)
        alive = True


def _line_up(timelines: list[Timeline]) -> None:
    leader = timelines[0]
    for timeline in timelines[1:]:
        if leader.settled and timeline.settled:
            skew = (timeline.start or 0.0) - (leader.start or 0.0)
            if abs(skew) > _SKEW_S:
                timeline.shift(skew)


def _block(timelines: list[Timeline], steps: int) -> Block:
    samples, valid, gap = zip(*(timeline.take() for timeline in timelines), strict=True)
    now = time.monotonic()
    unix_offset = time.time() - now
    ends = (now if t.start is None else t.start + steps * STEP_S for t in timelines)
    return Block(np.concatenate(samples), valid, gap, tuple(end + unix_offset for end in ends))
