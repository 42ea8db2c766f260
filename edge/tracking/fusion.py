"""Deciding which peaks, from different arrays, are one source.

Bearings that cross are not enough: any two do. They must also have heard the same sound, which
shows as votes from the same times and frequencies.
"""

from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking.looks import LINE, PRECISION, likelihoods, look_at
from hearwhere.edge.tracking.peaks import Peak
from hearwhere.edge.tracking.posterior import sample_posterior

_FAINTEST = 0.04  # chance below which a peak is not worth trying
_FAINTEST_LEAD = 0.15
_MISSED = 0.15  # chance that an array does not hear what another does
_SLACK = 0.025  # for the spacing of the sampled places
_SAME_SOUND, _SOUND_WEIGHT = 0.45, 5.0


@dataclass(frozen=True, slots=True)
class Detection:
    """At most one peak from each listener."""

    peaks: list[Peak]
    chance: float


def fuse(peaks: list[Peak], blanks: list[Floats], prior: Floats) -> list[Detection]:
    """Group `peaks`, likeliest first. `blanks` holds each listener's `blank_look`."""
    pool = sorted((peak for peak in peaks if peak.chance > _FAINTEST), key=lambda p: -p.chance)
    if len(blanks) == 1:
        return [Detection([peak], peak.chance) for peak in pool if peak.chance > _FAINTEST_LEAD]
    detections = []
    while pool and pool[0].chance > _FAINTEST_LEAD:
        lead = pool.pop(0)
        others = [peak for peak in pool if peak.sensor != lead.sensor]
        group, support = [lead], _MISSED
        if others:
            looks = [
                look_at(blanks[peak.sensor], peak.point, np.hypot(peak.sigma, _SLACK))
                for peak in (lead, *others)
            ]
            odds = np.array([_odds(lead, peak) for peak in others])
            sensors = np.array([peak.sensor for peak in others])
            chosen, support = _companions(np.array(looks), odds, sensors, len(blanks), prior)
            group += [others[index] for index in chosen]
            pool = [peak for peak in pool if peak not in group]
        # Arrays share a room's echoes and a talker's quirks, so they are not independent witnesses.
        odds_for = lead.chance / (1.001 - lead.chance) * min(support, 10.0) ** 0.7
        detections.append(Detection(group, odds_for / (1 + odds_for)))
    return sorted(detections, key=lambda detection: -detection.chance)


def _odds(lead: Peak, peak: Peak) -> float:
    """That `peak` is the lead's source, before geometry is considered."""
    likeness = (
        float(lead.signature @ peak.signature) if peak.votes.bands is not None else _SAME_SOUND
    )
    return float(peak.chance * np.exp(_SOUND_WEIGHT * (likeness - _SAME_SOUND)))


@kernel
def _companions(
    looks: Floats, odds: Floats, sensors: Ints, sensor_count: int, prior: Floats
) -> tuple[Ints, float]:
    """Which of `looks[1:]` agree at the best place for `looks[0]`, and how well on average."""
    places, weights, _ = sample_posterior(looks[:1], prior)
    ratios = np.full((sensor_count, weights.size), _MISSED)
    choices = np.full((sensor_count, weights.size), -1)
    for index in range(odds.size):
        look, sensor = looks[index + 1], sensors[index]
        # Over the density of a point drawn at random from a line or from a disc.
        density = 0.76 * look[PRECISION] if look[0] == LINE else 0.5 * look[PRECISION] ** 2
        fits = likelihoods(look, places)
        for n in range(weights.size):
            ratio = odds[index] * density * fits[n]
            if ratio > ratios[sensor, n]:
                ratios[sensor, n], choices[sensor, n] = ratio, index
    for sensor in range(sensor_count):
        weights = weights * (ratios[sensor] / _MISSED)
    chosen = choices[:, np.argmax(weights)]
    return chosen[chosen >= 0], float(_MISSED * weights.sum() ** (1 / (sensor_count - 1)))
