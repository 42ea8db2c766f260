"""A clutter map: the places, in the rig's own frame, from which noise keeps coming.

A motor that stops and goes is never steady for long enough to be learnt as the background. Claps
are too sparse to build up a place here, and so are the beeps of an alarm, which a room lets be
located only as they start.
"""

import numpy as np

from hearwhere.edge.conventions import STEP_S, Floats, Record, Records
from hearwhere.edge.fusion.grouping import MAX_SUBARRAYS
from hearwhere.edge.jit import kernel
from hearwhere.edge.speech import VOICE
from hearwhere.edge.tracking import motion
from hearwhere.edge.tracking.track import sees

_PLACES = 12
_RADIUS = 0.25  # in direction cosines
_LEARNT, _MOST = 2.2, 8.0  # seconds of unbroken noise
_WEIGHT_KEPT, _DUTY_RATE = np.exp(-STEP_S / 120), STEP_S / 0.6
# A sound counts in so far as it is broad in frequency, and has a peak in most steps.
_BROAD_BANDS, _SPARSE_DUTY, _UNBROKEN_DUTY = (4.5, 8.0), 0.25, 0.7
_STEADY_GAIN = 20.0  # for noise from where a steady sound comes too
_MASKED_GAIN = 4.0  # a second motor is heard only now and then, under the first
_VOICE_LOG_ODDS = 1.5  # that a track at such a place needs, to be reported

_PLACE = np.dtype([("doa", "f8", 3), ("weight", "f8"), ("duty", "f8"), ("power", "f8")], align=True)


def empty_map(learning: bool = True) -> Records:
    """Places (subarray, place). A map that is not `learning` has room for none."""
    return np.zeros((MAX_SUBARRAYS, _PLACES * learning), _PLACE)


@kernel
def learn(places: Records, peaks: Records, sensors: Floats) -> None:
    """Take in a step's peaks (subarray, rank)."""
    for subarray in range(len(sensors) if places.size else 0):
        own, running = places[subarray], 0.0
        for place in own:
            place.weight *= _WEIGHT_KEPT
            place.duty *= 1 - _DUTY_RATE
            if place.weight > _LEARNT / 2 and place.duty > _DUTY_RATE / 2:
                running = max(running, place.power)
        for peak in peaks[subarray]:
            if peak.chance > 0.4 and peak.voice < VOICE:
                _add(own[_place_for(own, peak, sensors[subarray])], peak, running)


@kernel
def _add(place: Record, peak: Record, running: float) -> None:
    """`running` is the power of the loudest known noise that is sounding."""
    place.duty = min(place.duty + _DUTY_RATE, 1.0)
    often = max(
        _ramp(place.duty, _SPARSE_DUTY, _UNBROKEN_DUTY), _MASKED_GAIN * (peak.power < running)
    )
    gain = often * _ramp(peak.bands, *_BROAD_BANDS)
    gain = STEP_S * (gain + _STEADY_GAIN * peak.background)
    place.weight = min(place.weight + gain, _MOST)
    share = gain / (place.weight + 1e-9)
    place.power += share * (peak.power - place.power)
    for axis in range(3):
        place.doa[axis] += share * (peak.point[axis] - place.doa[axis])


@kernel
def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)


@kernel
def _place_for(places: Records, peak: Record, sensor: Floats) -> int:
    """The heaviest place near a peak. With none, the lightest of all is begun anew there."""
    heaviest, lightest = -1, 0
    for index, place in enumerate(places):
        near = motion.squared_distance(place.doa[:], peak.point[:], sensor) < _RADIUS**2
        if near and (heaviest < 0 or place.weight > places[heaviest].weight):
            heaviest = index
        if place.weight + place.duty < places[lightest].weight + places[lightest].duty:
            lightest = index
    if heaviest >= 0:
        return heaviest
    places[lightest].weight = places[lightest].duty = places[lightest].power = 0
    for axis in range(3):
        places[lightest].doa[axis] = peak.point[axis]
    return lightest


@kernel
def is_clutter(track: Record, places: Records, sensors: Floats) -> bool:
    """Whether a track is no voice, and is or was at a learnt place for most of its subarrays."""
    if track.silence == 0 and abs(track.turned) > _RADIUS and not track.clutter:
        for subarray in range(len(sensors)):
            first, now = track.first_doas[subarray], track.estimates[subarray]
            moved = motion.squared_distance(first, now, sensors[subarray]) > _RADIUS**2
            track.in_room |= moved and sees(track, subarray)
    if track.in_room or not track.voice < _VOICE_LOG_ODDS:
        return False
    # Someone who has been heard to speak is not dropped for a doubtful word or two.
    if track.clutter or (track.spoke and track.voice > -_VOICE_LOG_ODDS):
        return bool(track.clutter)
    votes = 0
    for subarray in range(len(sensors)):
        if sees(track, subarray):
            learnt = False
            for place in places[subarray]:
                if place.weight > _LEARNT:
                    squared = motion.squared_distance(
                        place.doa[:], track.estimates[subarray], sensors[subarray]
                    )
                    learnt |= squared < _RADIUS**2
            votes += 1 if learnt else -1
    return votes > 0
