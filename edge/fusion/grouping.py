"""Deciding which peaks, from different arrays, are one source.

Bearings that cross are not enough: any two do. They must also have heard the same sound, which
shows as support from the same times and frequencies.
"""

import numpy as np

from hearwhere.edge.conventions import Floats, Ints, Record, Records
from hearwhere.edge.fusion.measurements import KIND, LINE, likelihoods, measurement_at, over_random
from hearwhere.edge.fusion.peaks import MAX_PEAKS
from hearwhere.edge.fusion.posterior import sample_posterior
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.schema import MAX_MICS

MAX_SUBARRAYS = MAX_MICS // 2
MAX_DETECTIONS = 15
_FAINTEST = 0.04  # chance below which a peak is not worth trying
_FAINTEST_LEAD = 0.15
_MISSED = 0.15  # chance that an array does not hear what another does
_SLACK = 0.025  # for the spacing of the sampled places
_SAME_SOUND, _SOUND_WEIGHT = 0.45, 5.0

DETECTION = np.dtype(
    [
        ("chance", "f8"),
        ("lead", "i8"),  # the subarray that is surest of it
        ("ranks", "i8", MAX_SUBARRAYS),  # which peak of each subarray it is, or -1
    ]
)


@kernel
def group_peaks(
    peaks: Records, signatures: Floats, models: Floats, prior: Floats, detections: Records
) -> int:
    """Group peaks (subarray, rank) into `detections`, likeliest first; return how many."""
    count, chances, group_chances = 0, np.empty(peaks.size), np.empty(MAX_DETECTIONS)
    for index in range(peaks.size):
        peak = peaks[index // MAX_PEAKS, index % MAX_PEAKS]
        chances[index], peak.detection, peak.leads = peak.chance, -1, False
    for index in np.argsort(-chances, kind="mergesort"):
        if chances[index] <= _FAINTEST_LEAD or count == MAX_DETECTIONS:
            continue
        found = detections[count]
        found.lead, found.chance, found.ranks[:] = index // MAX_PEAKS, chances[index], -1
        found.ranks[found.lead], chances[index] = index % MAX_PEAKS, 0
        if len(peaks) > 1:
            support = _add_companions(found, peaks, signatures, chances, models, prior)
            # Arrays share a room's echoes and a talker's quirks, so they are not independent.
            odds = found.chance / (1.001 - found.chance) * min(support, 10.0) ** 0.7
            found.chance = odds / (1 + odds)
        group_chances[count], count = found.chance, count + 1
    unsorted = detections[:count].copy()
    for place, index in enumerate(np.argsort(-group_chances[:count], kind="mergesort")):
        detections[place] = unsorted[index]
        _label(peaks, detections[place], place)
    return count


@kernel
def _label(peaks: Records, detection: Record, number: int) -> None:
    for subarray in range(len(peaks)):
        if detection.ranks[subarray] >= 0:
            peak = peaks[subarray, detection.ranks[subarray]]
            peak.detection, peak.leads = number, subarray == detection.lead


@kernel
def _same_sound(signature: Floats, other: Floats) -> float:
    """The likelihood ratio that two peaks heard one sound; 1 if the method gives no signatures."""
    likeness = norm = np.float32(0)
    for cell in range(signature.size):
        likeness += signature[cell] * other[cell]
        norm += signature[cell]
    return float(np.exp(_SOUND_WEIGHT * (likeness - _SAME_SOUND))) if norm > 0 else 1.0


@kernel
def _add_companions(
    found: Record,
    peaks: Records,
    signatures: Floats,
    chances: Floats,
    models: Floats,
    prior: Floats,
) -> float:
    """Take the free peaks that agree at the lead's best place; return how well, on average."""
    others = [n for n in range(chances.size) if chances[n] > _FAINTEST]
    others = [n for n in others if n // MAX_PEAKS != found.lead]
    if not others:
        return _MISSED
    lead = peaks[found.lead, found.ranks[found.lead]]
    measurement = measurement_at(models[found.lead], lead.point[:], np.hypot(lead.sigma, _SLACK))
    places, weights, _ = sample_posterior(measurement.reshape(1, -1), prior)
    ratios = np.full((len(peaks), weights.size), _MISSED)
    choices: Ints = np.full((len(peaks), weights.size), -1)
    for index in others:
        subarray, rank = divmod(index, MAX_PEAKS)
        peak = peaks[subarray, rank]
        sigma = np.hypot(peak.sigma, _SLACK)
        same = _same_sound(
            signatures[found.lead, found.ranks[found.lead]], signatures[subarray, rank]
        )
        top = peak.chance * same * over_random(sigma, models[subarray, KIND] == LINE)
        fits = likelihoods(measurement_at(models[subarray], peak.point[:], sigma), places)
        best, choice = ratios[subarray], choices[subarray]
        for n in range(weights.size):
            choice[n] = rank if top * fits[n] > best[n] else choice[n]
            best[n] = max(best[n], top * fits[n])
    for best in ratios:
        for n in range(weights.size):
            weights[n] *= best[n] / _MISSED
    likeliest = np.argmax(weights)
    for subarray in range(len(peaks)):
        rank = choices[subarray, likeliest]
        if rank >= 0:
            found.ranks[subarray], chances[subarray * MAX_PEAKS + rank] = rank, 0
    return float(_MISSED * weights.sum() ** (1 / (len(peaks) - 1)))
