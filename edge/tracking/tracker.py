"""Tracking's stage: each step's detections in, and sources with lasting ids out."""

from collections.abc import Mapping
from operator import attrgetter

import numpy as np

from hearwhere.edge.conventions import STEP_S, STEP_SAMPLES, Bools, Floats, Ints, Record, Records
from hearwhere.edge.features.background import STEADY_SHARE, steadiness
from hearwhere.edge.fusion.character import decibels
from hearwhere.edge.fusion.detections import Detections
from hearwhere.edge.fusion.fix import Fixer
from hearwhere.edge.fusion.layout import Layout
from hearwhere.edge.fusion.pose import STILL, Pose
from hearwhere.edge.fusion.posterior import OUTSIDE, rig_prior
from hearwhere.edge.fusion.sources import MAX_SOURCES, Describer, Source, rounded
from hearwhere.edge.fusion.tdoa import Tdoas
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import clutter_map, motion, odometry, table
from hearwhere.edge.tracking.parameters import parameter_record
from hearwhere.edge.tracking.track import (
    confidence,
    deviation,
    is_active,
    measurements_of,
    sees,
)
from hearwhere.edge.tracking.viewpoints import Viewpoints

# To save work, a fix stands until a DOA has moved by this many deviations. Where TDOAs set the
# point, DOAs matter less, and the fix is made anew every few steps of sound.
_SLACK, _SLACK_WITH_TDOAS = 0.2, 0.8
_TDOAS_EVERY = 5
# A sound that has become steady gives no more peaks, so the first seconds of a pause are checked.
_STEADY_CHECKS = range(4, 40, 4)
_JUDGED_STEPS = 64  # a place may be learnt after a noise has left its track
_BRIEF_STEPS, _AT_LOUDSPEAKER = 8, 0.3
_CONFIDENCE = attrgetter("confidence")


class Tracker:
    """Kernels keep the table of tracks. What only a new fix needs is in a `_Whereabouts`."""

    def __init__(
        self, layout: Layout, parameters: Mapping[str, float], keep_steady: bool = False
    ) -> None:
        self._layout, self._parameters = layout, parameter_record(parameters)
        self._records = np.array([self._parameters])  # Numba takes this faster than one record
        self._fixer, self._describer = Fixer(layout.rig), Describer(layout.rig)
        self._prior = rig_prior(layout.rig, outside=OUTSIDE)
        self._table, self._places = table.empty_table(), clutter_map.empty_map(not keep_steady)
        self._tracks = list(self._table.live)
        self._whereabouts: dict[int, _Whereabouts] = {}  # by id
        self._slack = _SLACK if layout.baselines is None else _SLACK_WITH_TDOAS
        self._step = 0
        self._pose = STILL

    def wait(self, nothing: Detections, steps: int) -> None:
        """Let steps pass unheard."""
        for _ in range(min(steps, table.REMEMBERED_STEPS + 1)):
            self.step(nothing, self._pose)

    def forget(self) -> None:
        """End every track, and remember none. Their ids are not used again."""
        self._table.counts[[table.LIVE, table.REMEMBERED]] = 0
        self._whereabouts, self._places["weight"] = {}, 0

    def step(self, found: Detections, pose: Pose = STILL) -> list[Source]:
        """The sources after a step's detections, most confident first."""
        if found.layout is not self._layout:
            self._take_layout(found.layout)
        before, self._pose = self._pose, pose
        self._step += 1
        # The first pose names the frame; it is no movement.
        if before is not STILL and pose != before:
            self._move(before)
        slack = self._slack if pose == before else 0.0
        heard = found.peaks, found.listening, found.layout.models
        rows = _step(*self._table, self._places, *heard, self._records, slack)
        return self._sources(found, rows.tolist())

    def doas(self) -> dict[int, Floats]:
        """By id, each track's DOAs (subarray, 3) on the layout's grids; NaN where not seen."""
        live = self._table.live[: self._table.counts[table.LIVE]]
        return dict(zip(live["id"].tolist(), _doas(live, len(self._layout.grids)), strict=True))

    def _take_layout(self, layout: Layout) -> None:
        """A subarray that lost or regained microphones may measure along other axes."""
        for subarray, (old, new) in enumerate(zip(self._layout.grids, layout.grids, strict=True)):
            if old.kind != new.kind or not np.allclose(old.axes, new.axes, atol=0.02):
                self._table.live["visibility"][:, subarray] = 0
                self._table.memory["visibility"][:, subarray] = 0
                self._places["weight"][subarray] = 0
        self._layout = layout
        for whereabouts in self._whereabouts.values():
            whereabouts.restart_tdoas(layout)

    def _move(self, before: Pose) -> None:
        moved, (live, memory, counts) = self._pose.motion_since(before), self._table
        for tracks in (live[: counts[table.LIVE]], memory[: counts[table.REMEMBERED]]):
            odometry.carry(tracks, moved, self._layout.models, self._prior, self._parameters)
        for whereabouts in self._whereabouts.values():
            whereabouts.viewpoints.move(moved)
            whereabouts.restart_tdoas(self._layout)

    def _sources(self, found: Detections, rows: list[list[float]]) -> list[Source]:
        sources, known, self._whereabouts = [], self._whereabouts, {}
        for row, id_, silence, stale, active, chance, *sound in rows:
            track, number = self._tracks[int(row)], int(id_)
            if silence in _STEADY_CHECKS and _is_background(found, track):
                table.discard(track)
                continue
            own = self._whereabouts[number] = known.get(number) or _Whereabouts(found.layout)
            if own.tdoas is not None and silence == 0:
                own.correlate(found, track, self._step)
                stale = stale or self._step - own.located >= _TDOAS_EVERY
            if stale:
                self._locate(track, own, int(silence))
            if own.numbers:
                source = self._describer.source(number, active > 0, chance, own.numbers, sound)
                sources.append(source)
        sources.sort(key=_CONFIDENCE, reverse=True)
        return sources[:MAX_SOURCES]

    def _locate(self, track: Record, own: "_Whereabouts", silence: int) -> None:
        pose = self._pose
        doas = measurements_of(track, self._layout.models, self._parameters)
        fresh = silence == 0 and pose.yaw_std < 0.02 and pose.place_std < 0.03
        fix, measurements = own.viewpoints.locate(self._fixer, doas, fresh)
        if fix is not None and own.tdoas is not None:
            blur_m = 1.5 * _pace(track) + 0.1 * silence * STEP_S
            fix = own.tdoas.refine(self._fixer, measurements, fix, blur_m)
        if fix is not None and pose is not STILL:
            odometry.keep_places(track, fix.places, fix.weights)
        own.numbers = [] if fix is None else self._describer.numbers(fix, doas, pose)
        own.located, track["hidden"] = self._step, not own.numbers


class _Whereabouts:
    """A track's last fix, and what a fix rests on beside the track's own DOAs."""

    def __init__(self, layout: Layout) -> None:
        self.numbers: list[float] = []  # as the describer gives them, while it is reported
        self.viewpoints = Viewpoints()
        self.located = self._correlated = 0  # steps
        self.restart_tdoas(layout)

    def restart_tdoas(self, layout: Layout) -> None:
        self.tdoas = None if layout.baselines is None else Tdoas(layout.baselines)

    def correlate(self, found: Detections, track: Record, step: int) -> None:
        """Add the step's sound to the TDOAs. After a pause of 2 s, the old counts for little."""
        assert self.tdoas is not None
        keep = 0.85 if step - self._correlated < 32 else 0.3
        found.correlate(self.tdoas, track["ranks"], step * STEP_SAMPLES, keep)
        self._correlated = step


def _is_background(found: Detections, track: Record) -> bool:
    """Whether the steady background comes from the track's directions, on average.

    A brief track where the robot's loudspeaker is was made before that was known.
    """
    shares = []
    for subarray, spectrum in found.spectra.items():
        doa = track["estimates"][subarray, : motion.RATE]
        if spectrum.loudspeaker is not None and track["watched"] < _BRIEF_STEPS:
            own = found.layout.grids[subarray].points[spectrum.loudspeaker]
            if (
                motion.squared_distance(doa, own, found.layout.models[subarray])
                < _AT_LOUDSPEAKER**2
            ):
                return True
        if spectrum.background is not None and (len(found.spectra) == 1 or sees(track, subarray)):
            shares.append(steadiness(spectrum.background, doa))
    return sum(shares) > STEADY_SHARE * len(shares)


@kernel
def _step(
    live: Records,
    memory: Records,
    counts: Ints,
    places: Records,
    peaks: Records,
    listening: Bools,
    sensors: Floats,
    records: Records,
    slack: float,
) -> Floats:
    """For each track to report: its row, id and silence, whether its fix is stale, and its
    source's `active`, `confidence`, `speech`, `level_db` and `silent_s`."""
    parameters = records[0]
    table.advance(live, memory, counts, peaks, listening, sensors, parameters)
    clutter_map.learn(places, peaks, sensors)
    rows, count = np.empty((counts[table.LIVE], 9)), 0
    for row in range(len(rows)):
        track, out = live[row], rows[count]
        if track.id and track.silence <= _JUDGED_STEPS:
            track.clutter = clutter_map.is_clutter(track, places, sensors)
        if track.clutter:
            track.hidden, track.fixed_from[:] = True, 0
        elif track.id:
            out[0], out[1], out[2] = row, track.id, track.silence
            out[3] = _fix_is_stale(track, len(sensors), slack, parameters)
            out[4] = is_active(track)
            out[5] = rounded(confidence(track, parameters), 1e3)
            out[6] = rounded(1 / (1 + np.exp(-track.voice)), 1e3)
            out[7] = rounded(decibels(track.power), 1e1)
            out[8] = rounded(track.silence * STEP_S, 1e3)
            count += 1
    return rows[:count]


@kernel
def _fix_is_stale(track: Record, subarrays: int, slack: float, parameters: Record) -> bool:
    """Whether a DOA or its deviation has changed by `slack` deviations. If so, they are noted."""
    stale = slack == 0
    for subarray in range(subarrays):
        noted, sigma = track.fixed_from[subarray], deviation(track, subarray, parameters)
        if sees(track, subarray):
            squared = (sigma - noted[3]) ** 2
            for axis in range(3):
                squared += (track.estimates[subarray, axis] - noted[axis]) ** 2
            stale |= squared > (slack * sigma) ** 2
        else:
            stale |= noted[3] > 0
    if stale:
        for subarray in range(subarrays):
            noted = track.fixed_from[subarray]
            for axis in range(3):
                noted[axis] = track.estimates[subarray, axis]
            noted[3] = deviation(track, subarray, parameters) * sees(track, subarray)
    return stale


@kernel
def _pace(track: Record) -> float:
    """The fastest rate of any of its DOAs."""
    fastest = 0.0
    for subarray in range(len(track.visibility)):
        if sees(track, subarray):
            rate = track.estimates[subarray, motion.RATE : motion.P_DOA]
            fastest = max(fastest, np.sqrt(np.sum(rate**2)))
    return fastest


@kernel
def _doas(tracks: Records, subarrays: int) -> Floats:
    doas = np.full((len(tracks), subarrays, 3), np.nan)
    for row in range(len(tracks)):
        for subarray in range(subarrays):
            for axis in range(3 * sees(tracks[row], subarray)):
                doas[row, subarray, axis] = tracks[row].estimates[subarray, motion.DOA + axis]
    return doas
