"""`channels`: which channels are sound, their gains and signs, and their order and facing."""

from dataclasses import dataclass

import numpy as np

from hearwhere.calibration.listening import faults
from hearwhere.calibration.listening.arrivals import Arrivals, reach_of, time_claps
from hearwhere.calibration.listening.clap_observations import match_claps
from hearwhere.calibration.listening.claps import sharpen
from hearwhere.calibration.outcome import Outcome, Residual, Unsettled, Value
from hearwhere.calibration.solving.order import Order, find_order, visits
from hearwhere.calibration.stances import guided_stances, how_to_stand
from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.rig.model import Array, Rig

_AGREEING, _MISFIT, _MOST_CLAPS = 0.84, 0.3, 120
_TURN_SIGMA_DEG, _GAIN_DB = 7.0, 4.5


@dataclass(frozen=True)
class _Channels:
    """The columns of a recording that may be one array's microphones."""

    columns: Ints
    claps: Arrivals
    gains_db: Floats
    gain_sigmas_db: Floats
    faults: dict[int, str]  # by column, of the array's own


def calibrate_channels(rig: Rig, audio: Floats, marks: Floats | None) -> Outcome:
    """The keys that make the rig match its channels. `findings` has each thing that was wrong."""
    stances, outcome = guided_stances(rig), Outcome("", residual_unit="mm")
    places = np.array([stance.place for stance in stances]) if marks is None else marks
    remedy = how_to_stand(rig) if marks is None else "Clap at each --place, in the order given."
    examined = [_examine(rig, array, audio, outcome) for array in rig.arrays]
    _, table = match_claps([a.device for a in rig.arrays], [own.claps for own in examined])
    table = table[(table >= 0).all(axis=1)][:_MOST_CLAPS]
    if len(table) < len(places):
        raise Unsettled(f"Too few claps were heard ({len(table)}).", remedy, outcome)
    leads = [-own.claps.lags_s[table[:, n]] * rig.speed_of_sound for n, own in enumerate(examined)]
    runs = visits(np.hstack(leads), len(places))
    patterns = [np.array([np.median(own[run], axis=0) for run in runs]) for own in leads]
    everything = np.hstack(patterns)
    steps = np.linalg.norm(np.diff(everything, axis=0), axis=1)
    if steps.min(initial=np.inf) < 0.08 * np.linalg.norm(everything, axis=1).max():
        raise Unsettled(f"The claps came from fewer than {len(places)} places.", remedy, outcome)
    outcome.facts["Claps at each place"] = ", ".join(str(run.stop - run.start) for run in runs)
    outcome.places = places.tolist()
    for index, (array, own) in enumerate(zip(rig.arrays, examined, strict=True)):
        near = [marks is not None or stances[n].array in (None, index) for n in range(len(places))]
        order = _best_order(array, places[near], patterns[index][near], own.columns)
        if order.agreement < _AGREEING or order.misfit > _MISFIT:
            raise Unsettled(
                f"No order of the channels of {array.name!r} fits both its microphones in the rig "
                "file and the places of the claps.",
                f"Check its mics or board. {remedy}",
                outcome,
            )
        for place, pattern, run in zip(places, patterns[index], runs, strict=True):
            x, y, _ = (place - array.centre) @ array.rig_from_array
            outcome.residuals += [
                Residual(array.name, float(np.degrees(np.arctan2(y, x))), float(error * 1e3), True)
                for error in np.abs(leads[index][run] - pattern).max(axis=1)
            ]
        _record(rig, index, own, order, outcome)
    outcome.summary = "Every channel is sound and in its place."
    if outcome.findings:
        outcome.summary = " ".join([*outcome.findings, "The new rig allows for that."])
    return outcome


def _examine(rig: Rig, array: Array, audio: Floats, outcome: Outcome) -> _Channels:
    """Judge an array's channels, along with those of its device that nothing uses."""
    device = rig.devices[array.device]
    taken = {*rig.columns.tolist(), *rig.playback_columns}
    spare = [c for c in range(rig.width)[device.columns] if c not in taken and audio[c].any()]
    own = _sift(array, array.columns, audio, device.first_column)
    if own.faults and spare:
        own = _sift(array, np.concatenate([array.columns, spare]), audio, device.first_column)
    for column, fault in own.faults.items():
        channel = column - device.first_column
        outcome.findings.append(f"Channel {channel} of {array.name!r} is {fault}.")
        outcome.values.append(Value(array.name, f"channel {channel}", "", "in use", fault))
    if len(own.columns) < 2:
        raise Unsettled(
            f"Array {array.name!r} has fewer than two working channels.",
            "Check its cable, its mixer, and that its firmware gives raw microphones.",
            outcome,
        )
    if clipped := (own.columns[faults.clipping(audio[own.columns])] - device.first_column).tolist():
        outcome.doubt(
            f"Array {array.name!r} is clipping on channels {clipped}, which makes their gains "
            "unsure. Lower the capture gain, or clap more softly."
        )
    return own


def _sift(array: Array, columns: Ints, audio: Floats, first_column: int) -> _Channels:
    sharp, reach, found = sharpen(audio[columns]), reach_of(array.mics), {}
    for row, original in faults.dead_or_copied(sharp).items():
        copied = original is not None
        found[row] = f"a copy of channel {columns[original] - first_column}" if copied else "dead"
    rows = np.setdiff1d(np.arange(len(columns)), list(found))
    found |= {rows[row]: f"processed: {why}" for row, why in faults.processed(sharp[rows]).items()}
    rows = np.setdiff1d(rows, list(found))
    gains = np.zeros((2, len(rows)))
    claps = Arrivals.none(len(rows))
    for _ in range(2 * (len(rows) > 1)):
        gains = np.array(faults.gains_db(sharp[rows]))
        claps = time_claps(sharp[rows] * 10 ** (-gains[0, :, None] / 20), reach, either_sign=True)
        if len(claps) == 0 or not (odd := faults.strangers(claps)).any():
            break
        found |= dict.fromkeys(
            rows[odd], "processed, or from elsewhere: it hears claps differently"
        )
        rows = rows[~odd]
    own = {int(columns[row]): why for row, why in sorted(found.items()) if row < len(array.columns)}
    return _Channels(columns[rows], claps, gains[0], gains[1], own)


def _best_order(array: Array, places: Floats, leads: Floats, columns: Ints) -> Order:
    """With the device's spare channels if they fit in, and else without."""
    believed = np.array([np.append(np.flatnonzero(array.columns == c), -1)[0] for c in columns])
    order, own = find_order(array, places, leads, believed), int(np.sum(believed >= 0))
    if 1 < own < len(columns) and (order.agreement < _AGREEING or order.misfit > _MISFIT / 2):
        return find_order(array, places, leads[:, :own], believed[:own])
    return order


def _record(rig: Rig, index: int, own: _Channels, order: Order, outcome: Outcome) -> None:
    array, device = rig.arrays[index], rig.devices[rig.arrays[index].device]
    name, columns = array.name, own.columns[order.channels]

    def by_column(values: Floats, default: float) -> Floats:
        """The rig file's values, which belong to channels and move with them."""
        known = dict(zip(array.columns.tolist(), values.tolist(), strict=True))
        return np.array([known.get(column, default) for column in columns.tolist()])

    before, after = ((c - device.first_column).tolist() for c in (array.columns, columns))
    keys = outcome.array_keys.setdefault(index, {})
    outcome.values.append(Value(name, "channels", "", str(before), str(after)))
    if before != after:
        keys |= {"channels": after, "device_channels": device.width}
        if array.delays_us.any():
            keys["delays_us"] = by_column(array.delays_us, 0).tolist()
        if (array.columns[order.mics] != columns).any():
            outcome.findings.append(f"The channels of {name!r} are {after}, not {before}.")
    if len(order.mics) < len(array.mics):
        keys |= {"mics": array.local_mics[order.mics].tolist(), "ula": None}
        lost = np.setdiff1d(np.arange(len(array.mics)), order.mics).tolist()
        outcome.doubt(
            f"Microphones {lost} of {name!r} have no working channel and are left out. Check the "
            "wiring, and that the board's firmware gives raw microphones."
        )
    upright = by_column(array.signs, 1)
    signs = faults.signs(own.claps.likeness[:, order.channels], upright)
    was, now = (np.flatnonzero(own_signs < 0).tolist() for own_signs in (upright, signs))
    keys["inverted"] = now or None
    outcome.values.append(Value(name, "inverted", "", str(was), str(now)))
    for channel in np.array(after)[signs != upright]:
        outcome.findings.append(f"Channel {channel} of {name!r} is inverted.")
    stated = by_column(array.gains_db, 0)
    gains = own.gains_db[order.channels]
    gains = np.clip(gains - np.median(gains) + np.median(stated), -40, 40)
    keys["gains_db"] = (gains.round(1) + 0.0).tolist()
    for row, sigma in enumerate(own.gain_sigmas_db[order.channels]):
        outcome.values.append(Value(name, f"gain {row}", "dB", stated[row], gains[row], sigma))
        if abs(change := gains[row] - stated[row]) > _GAIN_DB:
            level = "louder" if change > 0 else "quieter"
            outcome.findings.append(
                f"Channel {after[row]} of {name!r} is {abs(change):.0f} dB {level} than stated."
            )
    if order.turn_deg:
        outcome.turn(index, array, order.turn_deg, _TURN_SIGMA_DEG)
        outcome.findings.append(f"Array {name!r} is turned by about {order.turn_deg:.0f}°.")
        outcome.doubt(f"The new yaw of {name!r} is rough: refine it with `geometry` or `mount`.")
    if before != after and sum(other.device == array.device for other in rig.arrays) > 1:
        # Arrays that name no channels take the free ones, which may just have changed.
        for number, other in enumerate(rig.arrays):
            if other.device == array.device:
                theirs = (other.columns - device.first_column).tolist()
                outcome.array_keys.setdefault(number, {}).setdefault("channels", theirs)
