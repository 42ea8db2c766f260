"""Observations of claps: each array times them alone, and they are then matched between arrays."""

from dataclasses import replace

import numpy as np
import scipy.fft
from scipy.signal import resample

from hearwhere.calibration.listening.arrivals import (
    SPECTRUM_RADIANS,
    Arrivals,
    excerpt,
    match,
    reach_of,
    time_claps,
)
from hearwhere.calibration.listening.claps import MS
from hearwhere.calibration.listening.observations import (
    LATEST_START_S,
    Observations,
    empty_observations,
    subarray_pairs,
)
from hearwhere.calibration.listening.wall import Wall, find_wall
from hearwhere.edge.conventions import RATE_HZ, Floats, Ints
from hearwhere.edge.rig.model import Rig, Subarray
from hearwhere.edge.rig.shape import principal_axes

_SAME_CLAP_S = 0.07
_LEAST_SIGMA = 0.005  # of a direction: what a housing and close echoes do
_FINE, _ALIKE = 16, 0.7
_FURTHEST_WALL_M = 0.16  # beyond which a short gate is the better way to be rid of its echo
_MATCHED_M, _ONSETS_M = 0.002, 0.025


def observe_claps(rig: Rig, sharp: Floats) -> Observations:
    """The claps in the `sharpen`ed audio of the rig's microphones."""
    late_s = np.concatenate([array.delays_us for array in rig.arrays]) * 1e-6
    heard = [
        time_claps(sharp[subarray.rows], reach_of(subarray.mics)) for subarray in rig.subarrays
    ]
    times_s, table = match_claps([subarray.device for subarray in rig.subarrays], heard)
    found = empty_observations("claps", rig, times_s)
    for index, subarray in enumerate(rig.subarrays):
        heard[index], wall = _without_wall_echo(rig, subarray, heard[index], late_s[subarray.rows])
        if wall is not None:
            found.walls[subarray.array] = wall
        there = table[:, index] >= 0
        own = heard[index].only(table[there, index])
        doas, sigmas = _doas(subarray, own, late_s[subarray.rows], rig.speed_of_sound)
        found.doas[there, index], found.doa_sigmas[there, index] = doas, sigmas
    for pair, ends in enumerate(subarray_pairs(rig)):
        rows = [rig.subarrays[end].rows[0] for end in ends]
        for clap in np.flatnonzero((table[:, ends] >= 0).all(axis=1)):
            starts = [heard[end].starts_s[table[clap, end]] for end in ends]
            lags = np.array([heard[end].lags_s[table[clap, end], 0] for end in ends])
            later_s, likeness = _between(sharp[rows], (starts + lags) * RATE_HZ)
            means = [late_s[rig.subarrays[end].rows].mean() for end in ends]
            later_s += (lags + means) @ [-1, 1]
            found.tdoas_m[clap, pair] = later_s * rig.speed_of_sound
            found.tdoa_sigmas_m[clap, pair] = _MATCHED_M if likeness > _ALIKE else _ONSETS_M
    return found


def _without_wall_echo(
    rig: Rig, subarray: Subarray, claps: Arrivals, late_s: Floats
) -> tuple[Arrivals, Wall | None]:
    """The claps with the lags of their direct sound, and the wall that they show."""
    radians_per_s, speed = SPECTRUM_RADIANS * RATE_HZ, rig.speed_of_sound
    spectra = claps.spectra * np.exp(1j * np.outer(late_s, radians_per_s))
    wall = find_wall(subarray.mics, spectra, radians_per_s / speed)
    if wall is None or wall.distance_m > _FURTHEST_WALL_M:
        return claps, wall
    lags_s = late_s - wall.directions @ subarray.mics.T / speed
    return replace(claps, lags_s=lags_s - lags_s.mean(axis=1, keepdims=True)), wall


def _doas(
    subarray: Subarray, claps: Arrivals, late_s: Floats, speed: float
) -> tuple[Floats, Floats]:
    """The plane wave (clap, 3) that best gives each clap's lags, and its deviations."""
    axes, spreads = principal_axes(subarray.mics, subarray.facing)
    levers = (subarray.mics - subarray.mics.mean(axis=0)) @ axes.T * (spreads > 0)
    doas = -(claps.lags_s - late_s) * speed @ np.linalg.pinv(levers).T
    with np.errstate(divide="ignore"):
        sigmas = np.outer(claps.sigmas_s * speed, 1 / spreads) / np.sqrt(len(levers))
    return doas, np.hypot(0.75 * sigmas, _LEAST_SIGMA)


def match_claps(devices: list[int], heard: list[Arrivals]) -> tuple[Floats, Ints]:
    """Each clap's time, and its index (clap, subarray) in each of `heard`, or -1."""
    firsts = {device: heard[devices.index(device)] for device in devices}
    lates_s = {device: _lateness_s(heard[0], claps) for device, claps in firsts.items()}
    everything = sorted(
        (start - lates_s[device], index, clap)
        for index, device in enumerate(devices)
        for clap, start in enumerate(heard[index].starts_s.tolist())
    )
    times: list[float] = []
    table = np.full((len(everything), len(heard)), -1)
    for time, index, clap in everything:
        if not times or time - times[-1] > _SAME_CLAP_S:
            times.append(time)
        table[len(times) - 1, index] = clap
    return np.array(times), table[: len(times)]


def _lateness_s(first: Arrivals, second: Arrivals) -> float:
    """The offset between two devices under which most claps meet their like.

    Evenly timed claps meet almost as well one clap out, so their waveforms count too, and
    after those the nearer start.
    """
    apart = second.starts_s - first.starts_s[:, None]
    ours, theirs = np.nonzero(np.abs(apart) < LATEST_START_S)
    if first is second or len(ours) == 0:
        return 0.0
    spectra = [scipy.fft.rfft(claps.waves, 8 * MS) for claps in (first, second)]
    likeness = np.abs(scipy.fft.irfft(spectra[0][ours] * spectra[1][theirs].conj())).max(axis=1)
    order = np.argsort(apart[ours, theirs])
    offsets, sums = apart[ours, theirs][order], np.append(0, np.cumsum(0.5 + likeness[order]))
    ends = np.searchsorted(offsets, offsets + 1.5 * _SAME_CLAP_S)
    best = np.argmax(sums[ends] - sums[:-1] - np.abs(offsets))
    return float(np.median(offsets[best : ends[best]]))


def _between(two: Floats, starts: Floats) -> tuple[float, float]:
    """Seconds by which the first row hears a clap after the second, and how alike they hear it."""
    whole = starts.astype(int)
    first, second = (
        resample(excerpt(two[[row]], whole[row] - 4 * MS, 8 * MS)[0], 8 * MS * _FINE)
        for row in range(2)
    )
    ms = MS * _FINE
    curve = match(second[3 * ms : 5 * ms + ms // 4], first[2 * ms : 6 * ms + ms // 4])
    best = np.argmax(np.abs(curve))  # boards differ in polarity
    if abs(curve[best]) <= _ALIKE:  # hands do not sound the same in all directions
        return float(starts[0] - starts[1]) / RATE_HZ, 0.0
    return float(whole[0] - whole[1] + (best - ms) / _FINE) / RATE_HZ, float(abs(curve[best]))
