"""Matching detections to tracks, and deciding when a track begins and ends.

The tracks in use are the first of a table, oldest first.
"""

import math

import numpy as np

from hearwhere.edge.conventions import STEP_S, Bools, Floats, Ints, Record, Records
from hearwhere.edge.fusion.grouping import MAX_DETECTIONS, MAX_SUBARRAYS
from hearwhere.edge.fusion.numerics import ranking
from hearwhere.edge.fusion.sources import MAX_SOURCES, rounded
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking.phantoms import is_phantom
from hearwhere.edge.tracking.track import (
    begin,
    gap,
    is_active,
    log_odds,
    predict,
    renew_looks,
    take_stock,
    update,
    witnesses,
)

HELD_STEPS = round(8.0 / STEP_S)
_TRIAL_STEPS = round(0.6 / STEP_S)
_MAX_TRIALS = 4
MAX_TRACKS = MAX_SOURCES + _MAX_TRIALS + MAX_DETECTIONS
_SAME_SOURCE, _LEFTOVER = 0.5, 1.5  # log odds
_ESTABLISHED = 1.0  # log odds in favour of a confirmed track
_WORTH_A_TRIAL = 0.4
_CLEAR, _CLOSE_FIT = 0.8, 1.5  # a detection's chance, and its log odds for a track
# A sound's echoes come with it, so a source needs more evidence while another is sounding.
_CREDIT_ALONE, _CREDIT_IN_COMPANY, _CREDIT_IN_DOUBT = 1.7, 4.2, 9.0
_NEARBY, _MERGE_GAP = 0.35, 0.1  # in a subarray's coordinates, about radians
_FADING_EVERY, _FADING_UNTIL = 4, 40  # steps into a silence
_RECENT_STEPS = round(2.0 / STEP_S)

STEP, IN_USE, SERIALS, IDS = range(4)  # the counts that go with a table


@kernel
def advance(
    tracks: Records, counts: Ints, detections: Records, found: int, peaks: Records, models: Floats
) -> int:
    """Take in a step's detections. Returns, as bits, the tracks whose `background` is needed."""
    counts[STEP] = step = counts[STEP] + 1
    known, odds = counts[IN_USE], np.empty(found * counts[IN_USE])
    sounding = False
    for track in tracks[:known]:
        sounding |= track.id > 0 and is_active(track, step)
    for row in range(known):
        track = tracks[row]
        predict(track)
        # While another sounds, its echoes would lead a held track astray.
        wary = sounding and track.id > 0 and not is_active(track, step) and len(models) > 1
        for index in range(found):
            own = log_odds(track, detections[index], peaks, models)
            odds[index * known + row] = own + _ESTABLISHED * (track.id > 0)
            if wary and detections[index].chance < _CLEAR and own < _CLOSE_FIT:
                odds[index * known + row] = -np.inf
    # Best match first. A detection that a served track could also explain is its leftover.
    free = np.ones(found, np.bool_)
    for pair in ranking(odds):
        index, track = pair // known, tracks[pair % known]
        if odds[pair] >= _SAME_SOURCE and free[index]:
            if track.detection < 0:
                track.detection, free[index] = index, False
            elif track.id and odds[pair] > _LEFTOVER:
                free[index] = False
    for index in range(found):
        if free[index] and detections[index].chance > _WORTH_A_TRIAL:
            track = tracks[counts[IN_USE]]
            begin(track, counts[SERIALS], step)
            track.detection = index
            counts[IN_USE], counts[SERIALS] = counts[IN_USE] + 1, counts[SERIALS] + 1
    asking = 0
    for row in range(counts[IN_USE]):
        track = tracks[row]
        if track.detection >= 0:
            update(track, detections[track.detection], peaks, models, step)
        asking |= (_applies(track) or _fades(track, step)) << row
    return asking


@kernel
def settle(tracks: Records, counts: Ints, models: Floats, slack: float, moving: bool) -> Floats:
    """Confirm and end tracks. Returns a row for each that is left.

    A row is the serial, id, whether it is active, its confidence, the detection that it took,
    and whether its measurements are new, as they are after moving by `slack` deviations.
    """
    step, present = counts[STEP], tracks[: counts[IN_USE]]
    for track in present:
        if _applies(track) and track.credit >= _price(track, present, step):
            counts[IDS] += 1
            track.id, track.heard, track.look_count = counts[IDS], step, 0
    for track in present:
        take_stock(track, step)
    kept, counts[IN_USE] = _survivors(present, step, len(models) > 1), 0
    for row in range(len(present)):
        if kept[row]:
            if row != counts[IN_USE]:
                tracks[counts[IN_USE]] = tracks[row]
            counts[IN_USE] += 1
    rows = np.empty((counts[IN_USE], 6))
    for row in range(len(rows)):
        track, out = tracks[row], rows[row]
        # A trial's fix serves only to foresee it: for other subarrays, or after the rig moves.
        wanted = track.id > 0 or moving or witnesses(track, 0) < len(models)
        out[0], out[1], out[2] = track.serial, track.id, is_active(track, step)
        out[3], out[4] = rounded(_confidence(track, step), 1e3), track.detection
        out[5] = wanted and renew_looks(track, models, 0.0 if moving else slack, step)
    return rows


@kernel
def _applies(track: Record) -> bool:
    return bool(not track.id and track.credit >= _CREDIT_ALONE)


@kernel
def _fades(track: Record, step: int) -> bool:
    silence = step - track.heard
    return bool(0 < silence < _FADING_UNTIL and silence % _FADING_EVERY == 0)


@kernel
def _gaps(track: Record, other: Record) -> tuple[float, float]:
    """The least and the greatest over the subarrays that see both; infinite if none does."""
    least, greatest = np.inf, -np.inf
    for subarray in range(MAX_SUBARRAYS):
        distance = gap(track, other, subarray)
        if not np.isnan(distance):
            least, greatest = min(least, distance), max(greatest, distance)
    return least, abs(greatest)


@kernel
def _price(track: Record, tracks: Records, step: int) -> float:
    """The credit that confirms `track`: more where a known sound could explain it."""
    price = _CREDIT_IN_DOUBT if track.background else _CREDIT_ALONE
    for other in tracks:
        if other.id and is_active(other, step):
            least, greatest = _gaps(track, other)
            close = greatest < _NEARBY or least < _MERGE_GAP
            price = max(price, _CREDIT_IN_DOUBT if close else _CREDIT_IN_COMPANY)
    return price


@kernel
def _survivors(tracks: Records, step: int, several_views: bool) -> Bools:
    kept = np.zeros(len(tracks), np.bool_)
    merits = np.empty(len(tracks))
    for row in range(len(tracks)):  # oldest first, so that the older id survives a merge
        track = tracks[row]
        merits[row] = track.heard - step + 1e6 * track.reported if track.id else track.credit
        merits[row] += 1e-9 * row
        if not witnesses(track, 0) or step - track.heard > (
            HELD_STEPS if track.id else _TRIAL_STEPS
        ):
            continue
        if track.background and _fades(track, step):
            continue  # it has not paused, only become steady
        kept[row] = not (track.id and several_views and is_phantom(track, tracks, step))
        for older in range(row):
            kept[row] &= not (
                kept[older] and tracks[older].id and _same(track, tracks[older], step)
            )
    room = [_MAX_TRIALS, MAX_SOURCES]
    for row in ranking(merits):
        confirmed = int(tracks[row].id > 0)
        room[confirmed] -= kept[row]
        kept[row] &= room[confirmed] >= 0
    return kept


@kernel
def _same(younger: Record, older: Record, step: int) -> bool:
    """Two people whose paths cross are both established, and one of them walks."""
    if _gaps(younger, older)[1] > _MERGE_GAP:
        return False
    new = step - younger.born < _RECENT_STEPS
    return bool(new or step - max(younger.walked, older.walked) > _RECENT_STEPS)


@kernel
def _confidence(track: Record, step: int) -> float:
    """The chance that a source is there: it rises with evidence, and fades in a pause."""
    if is_active(track, step):
        return 1 - 0.3 * math.exp(-0.6 * track.credit)
    return 0.7 * math.exp(-(step - track.heard) / HELD_STEPS)
