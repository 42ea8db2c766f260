"""The table of tracks: births, ids, ends, and the memory of ended tracks.

Its first rows are the live tracks, oldest first. The memory has a table of its own.
"""

from typing import NamedTuple

import numpy as np

from hearwhere.edge.conventions import STEP_S, Bools, Floats, Ints, Record, Records
from hearwhere.edge.fusion.peaks import MAX_PEAKS
from hearwhere.edge.fusion.sources import MAX_SOURCES
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import jipda, motion
from hearwhere.edge.tracking.track import NOTHING, TRACK, characterize, existence, is_active, sees

HELD_STEPS = round(jipda.HELD_S / STEP_S)
REMEMBERED_STEPS = round(61.0 / STEP_S)
_TENTATIVE_STEPS, _OVERLAP_STEPS = round(1.0 / STEP_S), round(2.0 / STEP_S)
_MAX_LIVE, _MAX_REMEMBERED = 20, 32
_GATE = 4.0  # two deviations, squared
_LEAST_EXISTENCE = 0.25
_KNOCK_STEPS, _NO_DELAY = 4, 0.04
_RESTLESS = 0.15
_ROAMING_S = 0.8

LIVE, REMEMBERED, LAST_ID = range(3)


class Table(NamedTuple):
    """What the kernels keep from step to step."""

    live: Records
    memory: Records
    counts: Ints  # by the names above


def empty_table() -> Table:
    """With no track."""
    return Table(
        np.zeros(_MAX_LIVE, TRACK), np.zeros(_MAX_REMEMBERED, TRACK), np.zeros(3, np.int64)
    )


@kernel
def advance(
    live: Records,
    memory: Records,
    counts: Ints,
    peaks: Records,
    listening: Bools,
    sensors: Floats,
    parameters: Record,
) -> None:
    """Take in a step's peaks (subarray, rank), from the subarrays that are `listening`."""
    tracks = live[: counts[LIVE]]
    for track in tracks:
        jipda.predict(track, sensors, parameters)
    free = jipda.update(tracks, peaks, listening, sensors, parameters)
    for lead in range(peaks.size):
        if peaks[lead // MAX_PEAKS, lead % MAX_PEAKS].leads and counts[LIVE] < len(live):
            company = jipda.company_of(live[: counts[LIVE]], -1)
            born = jipda.bear(
                live[counts[LIVE]], lead, peaks, listening, free, company, sensors, parameters
            )
            counts[LIVE] += born
    for row in range(counts[REMEMBERED] - 1, -1, -1):
        memory[row].silence += 1
        if memory[row].silence > REMEMBERED_STEPS:
            _remove(memory, counts, REMEMBERED, row)
    for track in live[: counts[LIVE]]:
        characterize(track, peaks)
        likely = not track.id and existence(track) > parameters.confirmation
        if likely and not _may_be_a_knock(track, sensors):
            _confirm(track, live, memory, counts, sensors, parameters)
    _merge_duplicates(live[: counts[LIVE]], sensors, parameters)
    _end_tracks(live, memory, counts)


@kernel
def _may_be_a_knock(track: Record, sensors: Floats) -> bool:
    """A knock through the board has no delays, and under speech it can pass for a voice."""
    if len(sensors) > 1 or not track.talked_over or track.heard >= _KNOCK_STEPS:
        return False
    return motion.squared_distance(track.estimates[0], np.zeros(3), sensors[0]) < _NO_DELAY**2


@kernel
def _place(track: Record, subarray: int) -> Floats:
    """A slight chance of moving would widen a calm source's place enough to take in a neighbour."""
    if track.restlessness > _RESTLESS:
        return np.asarray(track.estimates[subarray])
    return motion.likeliest(track.filters[subarray])


@kernel
def _roamed(track: Record, parameters: Record) -> float:
    """How far a source that was seen to move may have gone on, unheard."""
    seen_moving = max(track.restlessness - 1 / (track.watched + 1), 0.0)
    return float(seen_moving * parameters.lively_speed * min(track.silence * STEP_S, _ROAMING_S))


@kernel
def _distance(track: Record, other: Record, sensors: Floats, parameters: Record) -> float:
    """The squared Mahalanobis distance at the subarray that tells them apart best."""
    greatest = -np.inf
    for subarray in range(len(sensors)):
        if sees(track, subarray) and sees(other, subarray):
            own, theirs = _place(track, subarray), _place(other, subarray)
            variance = own[motion.P_DOA] + theirs[motion.P_DOA] + parameters.same_place**2
            variance += _roamed(other, parameters) ** 2
            squared = motion.squared_distance(own, theirs, sensors[subarray])
            greatest = max(greatest, squared / variance)
    return abs(greatest)


@kernel
def _nearest(
    track: Record, others: Records, sensors: Floats, parameters: Record
) -> tuple[int, float]:
    """The row of the nearest track with an id within the gate, or -1, and its distance."""
    nearest, least = -1, _GATE
    for row in range(len(others)):
        if others[row].id:
            distance = _distance(track, others[row], sensors, parameters)
            if distance < least:
                nearest, least = row, distance
    return nearest, least


@kernel
def _confirm(
    track: Record, live: Records, memory: Records, counts: Ints, sensors: Floats, parameters: Record
) -> None:
    """Give a track the id of whoever was at its place, or else a new one."""
    row, distance = _nearest(track, live[: counts[LIVE]], sensors, parameters)
    ended, ended_distance = _nearest(track, memory[: counts[REMEMBERED]], sensors, parameters)
    if ended_distance < distance:
        track.id = memory[ended].id
        _remove(memory, counts, REMEMBERED, ended)
    elif row < 0:
        counts[LAST_ID] += 1
        track.id = counts[LAST_ID]
    elif live[row].silence == 0:
        discard(track)
    else:
        track.id = live[row].id
        discard(live[row])


@kernel
def _merge_duplicates(tracks: Records, sensors: Floats, parameters: Record) -> None:
    """Two tracks that stay together are one source. Paths that cross part again sooner."""
    for row in range(1, len(tracks)):
        track = tracks[row]
        if track.id:
            older = _nearest(track, tracks[:row], sensors, parameters)[0]
            track.overlap = track.overlap + 1 if older >= 0 else 0
            if track.overlap > _OVERLAP_STEPS and min(track.silence, tracks[older].silence) == 0:
                if track.silence < tracks[older].silence:
                    track.id, track.overlap = tracks[older].id, 0
                    discard(tracks[older])
                else:
                    discard(track)


@kernel
def discard(track: Record) -> None:
    """Have the next sweep drop a track, and not remember it."""
    track.id, track.hypotheses[:] = 0, 0
    track.hypotheses[NOTHING] = 1


@kernel
def _end_tracks(live: Records, memory: Records, counts: Ints) -> None:
    shown, stalest = 0, -1
    for row in range(counts[LIVE]):
        if live[row].id and not live[row].hidden:
            shown += 1
            if stalest < 0 or live[row].silence > live[stalest].silence:
                stalest = row
    for row in range(counts[LIVE] - 1, -1, -1):
        track = live[row]
        if track.visibility.max() == 0:  # all the subarrays that saw it have changed
            discard(track)
        if not track.id:
            faded = track.hypotheses[NOTHING] > 1 - jipda.NEGLIGIBLE
            if faded or track.silence > _TENTATIVE_STEPS:
                _remove(live, counts, LIVE, row)
            continue
        crowded_out = row == stalest and shown > MAX_SOURCES and not is_active(track)
        if crowded_out or track.silence > HELD_STEPS or existence(track) < _LEAST_EXISTENCE:
            if counts[REMEMBERED] == len(memory):
                _remove(memory, counts, REMEMBERED, 0)
            memory[counts[REMEMBERED]] = track
            counts[REMEMBERED] += 1
            _remove(live, counts, LIVE, row)


@kernel
def _remove(tracks: Records, counts: Ints, which: int, row: int) -> None:
    counts[which] -= 1
    for later in range(row, counts[which]):
        tracks[later] = tracks[later + 1]
