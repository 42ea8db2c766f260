"""Observations of speech, or of any lasting sound, through the runtime's own default method."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import correlate, find_peaks

from hearwhere.calibration.listening.arrivals import excerpt
from hearwhere.calibration.listening.claps import MS, powers, sharpen
from hearwhere.calibration.listening.observations import (
    LATEST_START_S,
    Observations,
    empty_observations,
    subarray_pairs,
)
from hearwhere.calibration.listening.wall import Wall, find_wall
from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import RATE_HZ, STEP_S, STEP_SAMPLES, Floats, Ints
from hearwhere.edge.features.direct_path import FRAME
from hearwhere.edge.features.grid import Grid
from hearwhere.edge.fusion import peaks
from hearwhere.edge.fusion.lags import FINE
from hearwhere.edge.fusion.pool import joined, stamped
from hearwhere.edge.fusion.tdoa import Baselines, Tdoas
from hearwhere.edge.hearing.detector import Detector
from hearwhere.edge.methods.base import Options, SpatialSpectrum
from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import distances

_LIKELY, _SAME_PLACE = 0.5, 0.09
_PIECE_STEPS, _USUAL_SIGMA = 6, 0.04
_CANDIDATES = 6
_WALL_BINS, _MOST_FOR_WALL, _RIDGE = np.arange(4, 56), 40, 0.02
_TDOA_SIGMAS_M = (0.005, 0.012)  # on one clock, and on two that drift within a stretch
_UNSYNCHRONIZED_M = 9.0  # what lining devices up leaves of their offset, with their drift


def observe_speech(
    rig: Rig, audio: Floats, most_pieces: int = 8, steady: bool = False
) -> Observations:
    """The stretches of a recording (channel, sample), each up to `most_pieces` of 0.4 s long.

    A stretch ends where the sound moves. With `steady`, a sound that never changes counts too.
    """
    method = load_method(DEFAULT_METHOD, rig, Options(None, "onnxruntime"))
    detector = Detector(rig, method)
    pieces = _pieces(rig, detector, _lined_up(rig, audio), steady)
    grids = list(detector.detect({}).layout.grids)

    def strongest(stretch: list[dict[int, SpatialSpectrum]]) -> dict[int, peaks.Peak]:
        found = {}
        for subarray, grid in enumerate(grids):
            if own := [piece[subarray] for piece in stretch if subarray in piece]:
                steps = len(stretch) * _PIECE_STEPS
                tops = peaks.find_peaks(grid, joined(own), method.errors, steps)
                if tops and tops[0].chance > _LIKELY:
                    found[subarray] = tops[0]
        return found

    spans: list[list[int]] = []
    last: dict[int, peaks.Peak] = {}
    for index, piece in enumerate(pieces):
        now = strongest([piece])
        moves = [np.linalg.norm(now[p].point - last[p].point) for p in now.keys() & last.keys()]
        if moves and np.mean(moves) < _SAME_PLACE and index - spans[-1][0] < most_pieces:
            spans[-1].append(index)
        elif now:
            spans.append([index])
            last = now
    stretches = [strongest([pieces[index] for index in span]) for span in spans]
    times_s = np.array([(np.mean(span) + 0.5) * _PIECE_STEPS * STEP_S for span in spans])
    found = empty_observations("speech", rig, times_s, _CANDIDATES)
    reaches_m, pairs = _reaches_m(rig, grids), subarray_pairs(rig)
    baselines = Baselines(rig, rig.subarrays, grids, reaches_m)
    for sound, stretch in enumerate(stretches):
        for subarray, peak in stretch.items():
            seen = grids[subarray].acuity > 0
            sigma = peak.sigma * np.sqrt(peak.sigma / _USUAL_SIGMA)  # pooling helps the clear most
            found.doas[sound, subarray] = peak.point
            found.doa_sigmas[sound, subarray, seen] = sigma / grids[subarray].acuity[seen]
        _add_tdoas(baselines, reaches_m, pairs, stretch, found, sound)
    for index, own in enumerate(rig.subarrays):
        heard = [stretch[index] for stretch in stretches if index in stretch]
        if (wall := _wall(own.mics, heard, rig.speed_of_sound)) is not None:
            found.walls[own.array] = wall
    return found


def _wall(mics: Floats, heard: list[peaks.Peak], speed_of_sound: float) -> Wall | None:
    """The wall that the clearest stretches show. Speech is too reverberant to undo its echo.

    In each bin, a stretch is the principal component of the rows that made its peak.
    """
    spectra = []
    for peak in sorted(heard, key=lambda peak: peak.sigma)[:_MOST_FOR_WALL]:
        bins, rows = peak.spectrum.bands, peak.spectrum.spectra
        if bins is None or rows is None or rows.shape[1] != len(mics):
            continue
        rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)
        covariances = np.zeros((FRAME // 2 + 1, len(mics), len(mics)), complex)
        np.add.at(covariances, bins, np.einsum("r,rm,rn->rmn", peak.shares, rows, rows.conj()))
        powers, vectors = np.linalg.eigh(covariances[_WALL_BINS])
        clarity = powers[:, -1] / (powers[:, -2] + _RIDGE * powers[:, -1].max())
        spectra.append(vectors[:, :, -1].T * np.sqrt(np.abs(clarity)))
    wavenumbers = 2 * np.pi * _WALL_BINS / FRAME * RATE_HZ / speed_of_sound
    return find_wall(mics, np.array(spectra), wavenumbers)


def _lined_up(rig: Rig, audio: Floats) -> Floats:
    """The recording with all devices on the first one's time, to some 20 ms."""
    if len(rig.devices) == 1:
        return audio
    onsets, shifted = [], audio.copy()
    for index, device in enumerate(rig.devices):
        column = next(array.columns[:1] for array in rig.arrays if array.device == index)
        power = powers(sharpen(audio[column]), 8 * MS)[0]
        levels = np.log(power + 2 * np.quantile(power, 0.2) + 1e-20)
        rises = gaussian_filter1d(np.maximum(levels[2:] - levels[:-2], 0), 1.5)
        onsets.append(rises - rises.mean())
        curve = correlate(onsets[-1], onsets[0])
        lags = (np.arange(len(curve)) - len(rises) + 1) * 8 * MS
        late = lags[np.argmax(curve * (np.abs(lags) < LATEST_START_S * RATE_HZ))] * (index > 0)
        shifted[device.columns] = excerpt(audio[device.columns], late, audio.shape[1])
    return shifted


def _pieces(
    rig: Rig, detector: Detector, audio: Floats, steady: bool
) -> list[dict[int, SpatialSpectrum]]:
    heard = []
    for samples in np.split(audio, range(STEP_SAMPLES, audio.shape[1], STEP_SAMPLES), axis=1):
        # Silence to the last bit is audio that was lost, not microphones that have died.
        valid = tuple(bool(samples[d.columns].any(axis=0).mean() > 0.5) for d in rig.devices)
        heard.append(Block(np.ascontiguousarray(samples), valid, (False,) * len(valid)))
    pieces: list[dict[int, list[SpatialSpectrum]]] = []
    for step, spectra in enumerate(detector.clip_spectra(lambda: heard, steady)):
        if step % _PIECE_STEPS == 0:
            pieces.append({})
        for subarray, spectrum in spectra.items():
            if len(spectrum.scores):
                pieces[-1].setdefault(subarray, []).append(stamped(spectrum, step))
    return [{subarray: joined(own) for subarray, own in piece.items()} for piece in pieces]


def _reaches_m(rig: Rig, grids: list[Grid]) -> Floats:
    """The longest TDOA (subarray, subarray) that a rough sketch and rough clocks allow."""
    devices = np.array([subarray.device for subarray in rig.subarrays])
    spans_m = distances(np.array([grid.origin for grid in grids]))
    return np.asarray(1.2 * spans_m + 0.3 + _UNSYNCHRONIZED_M * (devices[:, None] != devices))


def _add_tdoas(
    baselines: Baselines,
    reaches_m: Floats,
    pairs: Ints,
    stretch: dict[int, peaks.Peak],
    found: Observations,
    sound: int,
) -> None:
    """The best few TDOAs of each pair: an echo often beats the direct path."""
    tdoas = Tdoas(baselines)
    for subarray, peak in stretch.items():
        tdoas.gather(subarray, peak.spectrum, peak.shares, peak.point, 0)
    tdoas.correlate(0.0)
    for pair, curve in enumerate(tdoas.correlations(pairs)):
        first, second = pairs[pair]
        tops = find_peaks(curve, height=1, distance=3 * FINE)[0]
        tdoas_m = (np.arange(len(curve)) - len(curve) // 2) * baselines.metres_a_sample / FINE
        if len(tops := tops[np.abs(tdoas_m[tops]) < reaches_m[first, second]]):
            tops = np.resize(tops[np.argsort(-curve[tops])], _CANDIDATES)
            apart = bool(baselines.devices[first] != baselines.devices[second])
            found.tdoas_m[sound, pair] = tdoas_m[tops]
            found.log_odds[sound, pair] = 5 * np.log(curve[tops])
            found.tdoa_sigmas_m[sound, pair] = _TDOA_SIGMAS_M[apart]
