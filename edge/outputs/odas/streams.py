"""What the frames hold: four rows of unit vectors in the rig's axes, for every 8 ms of audio."""

import math
from abc import abstractmethod

from hearwhere.edge.conventions import RATE_HZ
from hearwhere.edge.fusion.snapshot import Snapshots
from hearwhere.edge.fusion.sources import Source
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import Context, Output
from hearwhere.edge.outputs.odas.links import Consumer, LiveLink, ReplayLink
from hearwhere.edge.rig.model import BEAM_WIDTH, Beam
from hearwhere.edge.seats import SEATS, reseat

_HOP_SAMPLES = 128
_FIRST_TARGET_ID = 1_000_000_001  # which no track's id will reach
# ODAS's consumers draw a track whatever its activity, and it ends one after 2 s of silence.
_SHOWN_WHILE_HELD_S = 1.5
# odas_web finds the end of a frame by counting characters, so the spaces matter.
_TRACKED = b'        { "id": %d, "tag": "%b", "x": %.3f, "y": %.3f, "z": %.3f, "activity": %.3f }'
_POTENTIAL = b'        { "x": %.3f, "y": %.3f, "z": %.3f, "E": %.3f }'


class _Stream(Output):
    _option: str
    _empty_row: bytes

    def __init__(self, target: str, context: Context) -> None:
        consumer = Consumer.parse(target, self._option)
        self._link = LiveLink(consumer) if context.live else ReplayLink(consumer)
        self._context, self._hops = context, 0

    def write(self, step: Step, line: bytes) -> None:
        """See `Output`."""
        samples = round(step.t * RATE_HZ)
        first = (samples - step.evidence.block.samples.shape[1]) // _HOP_SAMPLES
        if not self._context.live:  # so that timeStamp keeps the recording's time through a dropout
            self._send([], first - self._hops)
        self._hops = samples // _HOP_SAMPLES
        if self._link.connected:
            self._send(self._rows(step), self._hops - first)

    def close(self) -> None:
        """See `Output`."""
        self._link.close()

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return self._link.failing

    @abstractmethod
    def _rows(self, step: Step) -> list[bytes]: ...

    def _send(self, rows: list[bytes], count: int) -> None:
        self._link.send(b",\n".join((rows + [self._empty_row] * SEATS)[:SEATS]), count)


class Tracked(_Stream):
    """The rig's beams, and then the sources. Each keeps its row, which is its audio's channel."""

    _option, _empty_row = "--odas-tracked", _TRACKED % (0, b"", 0, 0, 0, 0)

    def __init__(self, target: str, context: Context) -> None:
        super().__init__(target, context)
        self._beams = context.rig.beams
        self._seated: list[int | None] = [None] * (SEATS - len(self._beams))
        self._last_active: dict[int, float] = {}

    def _rows(self, step: Step) -> list[bytes]:
        self._last_active = {
            source.id: step.t if source.active else self._last_active.get(source.id, -math.inf)
            for source in step.sources
        }
        yaw = step.pose.yaw if step.pose else 0.0
        rows: dict[int | None, bytes] = {}
        for source in step.sources:
            if step.t - self._last_active[source.id] < _SHOWN_WHILE_HELD_S:
                activity = source.confidence * source.active
                rows[source.id] = _TRACKED % (source.id, b"dynamic", *_unit(source, yaw), activity)
        if self._context.separating:
            ids = {vars(source)["channel"]: source.id for source in step.sources}
            self._seated = [ids.get(row) for row in range(len(self._beams), SEATS)]
        else:
            self._seated = reseat(self._seated, [id_ for id_ in rows if id_])
        targets = [_target(row, beam, step.sources, yaw) for row, beam in enumerate(self._beams)]
        return targets + [rows.get(id_, self._empty_row) for id_ in self._seated]


class Potential(_Stream):
    """What the step alone points to, before tracking, likeliest first."""

    _option, _empty_row = "--odas-potential", _POTENTIAL % (0, 0, 1, 0)

    def __init__(self, target: str, context: Context) -> None:
        super().__init__(target, context)
        self._snapshots = Snapshots(context.rig)

    def _rows(self, step: Step) -> list[bytes]:
        detections = step.evidence.detections
        count = min(len(detections.groups), SEATS)
        found = (self._snapshots.source(detections, index) for index in range(count))
        return [_POTENTIAL % (*_unit(source), source.confidence) for source in found if source]


def _target(row: int, beam: Beam, sources: list[Source], yaw: float) -> bytes:
    """A beam as one of ODAS's fixed targets, with the activity of any source in it."""
    inside = (own for own in sources if math.dist(_unit(own, yaw), beam.direction) < BEAM_WIDTH)
    activity = max((own.confidence * own.active for own in inside), default=0)
    return _TRACKED % (_FIRST_TARGET_ID + row, beam.name.encode(), *beam.direction, activity)


def _unit(source: Source, yaw: float = 0.0) -> tuple[float, float, float]:
    azimuth = math.radians(source.azimuth_deg) - yaw
    elevation = math.radians(source.elevation_deg or 0.0)
    level = math.cos(elevation)
    return level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)
