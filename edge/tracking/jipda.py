"""The filter: joint integrated probabilistic data association (Mušicki and Evans, 2004).

Each track is a Bernoulli variable, whose existence is split by activity. It may also be an echo
path: clutter that keeps its direction, sounds only while some source does, and has the peaks of
clutter. Subarrays update the tracks one after another, each with its own joint association, so a
peak that one source explains cannot also support a crossing of bearings.
"""

import numpy as np

from hearwhere.edge.conventions import STEP_S, Bools, Floats, Record, Records
from hearwhere.edge.fusion.peaks import MAX_PEAKS
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import motion
from hearwhere.edge.tracking.association import marginals
from hearwhere.edge.tracking.track import (
    BETWEEN_WORDS,
    ECHO,
    HYPOTHESES,
    NOTHING,
    PAUSED,
    SOUNDING,
    is_active,
    talking,
)

HELD_S = 8.0
NEGLIGIBLE = 0.01  # a probability that is not worth the work of following
_IN_BACKGROUND = 100.0
_RESTLESS_STEPS = 60
_KEPT_WHILE_DEAF = 0.85

# How a track could have given a peak: where its filter expects one, or as one that is grouped with
# its peaks at other subarrays.
_EXPECTED, _GROUPED = range(2)


@kernel
def predict(track: Record, sensors: Floats, parameters: Record) -> None:
    """Move a track on by a step."""
    lively = moving = 0.0
    for subarray in range(len(sensors)):
        track.ranks[subarray], state = -1, track.filters[subarray]
        if track.visibility[subarray] > 0:
            visibility, models = track.visibility[subarray], state[:, motion.PROBABILITY]
            lively = max(lively, visibility * models[motion.LIVELY])
            moving = max(moving, visibility * (1 - models[motion.STANDING]))
            # A silent source is taken to stay put, or the next sound nearby would capture it.
            if is_active(track):
                switching = 1.0 * (track.silence == 0)
                motion.predict(state, sensors[subarray], switching, track.restlessness, parameters)
            elif not track.settled:
                # What the next speaker's first peaks suggested of motion has come to nothing.
                motion.settle(state)
                motion.estimate(state, sensors[subarray], track.estimates[subarray])
    if track.silence == 0:
        track.watched = min(track.watched + 1, _RESTLESS_STEPS)
        track.restlessness += (moving - track.restlessness) / (track.watched + 1)
    track.settled = not is_active(track)
    track.silence += 1
    track.heard *= is_active(track)
    chances, active = track.hypotheses, talking(track)
    pausing, resuming = parameters.pausing * STEP_S, parameters.resuming * STEP_S
    leaving = (0.7 / HELD_S + lively * parameters.leaving) * STEP_S
    active, paused = (
        active * (1 - pausing) + (chances[PAUSED] + chances[ECHO]) * resuming,
        active * pausing + chances[PAUSED] * (1 - resuming),
    )
    chances[SOUNDING] = active * parameters.emission
    chances[BETWEEN_WORDS] = active - chances[SOUNDING]
    chances[PAUSED] = paused * (1 - leaving)
    chances[ECHO] *= 1 - resuming
    chances[NOTHING] += paused * leaving


@kernel
def evidence(peak: Record, parameters: Record) -> float:
    """The likelihood ratio of a peak's shape: from a source, over from clutter."""
    odds = (peak.chance + 1e-3) / (1.001 - peak.chance)
    return float(parameters.evidence_scale * odds**parameters.evidence_power)


@kernel
def clutter(peak: Record, company: float, parameters: Record) -> float:
    """The density of false peaks there. `company` is the probability that a source is active."""
    more = company * parameters.reverberation + _IN_BACKGROUND * peak.background
    return float(parameters.clutter * (1 + more))


@kernel
def untracked(peak: Record, company: float, parameters: Record) -> tuple[float, float, float]:
    """The densities of a peak that no track gave: of a new source, a new echo path, and all."""
    source = parameters.birth * evidence(peak, parameters)
    echo = parameters.echo_birth * company
    return source, echo, source + echo + clutter(peak, company, parameters)


@kernel
def company_of(tracks: Records, row: int) -> float:
    """The probability that a track other than `row` is an active source."""
    company = 0.0
    for other in range(len(tracks)):
        if other != row:
            company = max(company, talking(tracks[other]))
    return company


@kernel
def update(
    tracks: Records, peaks: Records, listening: Bools, sensors: Floats, parameters: Record
) -> Floats:
    """Take in a step's peaks (subarray, rank). Returns the probability that each has no track."""
    count, subarrays = len(tracks), len(sensors)
    densities, companies = np.zeros((count, subarrays, MAX_PEAKS, 2)), np.empty(count)
    for row in range(count):
        companies[row] = company_of(tracks, row)
        _densities(tracks[row], peaks, sensors, parameters, densities[row])
    company, free = company_of(tracks, -1), np.ones((subarrays, MAX_PEAKS))
    # For each track and subarray: given a hypothesis, the probability of each peak or of none.
    given = np.zeros((count, subarrays, HYPOTHESES, MAX_PEAKS + 1))
    for subarray in range(subarrays):
        if listening[subarray]:
            for row in range(count):
                _likelihoods(
                    tracks[row].visibility[subarray],
                    densities[row, subarray],
                    peaks[subarray],
                    (companies[row], company),
                    parameters,
                    given[row, subarray],
                )
            _associate(tracks, given, subarray, free[subarray])
    for row in range(count):
        for subarray in range(subarrays):
            if listening[subarray]:
                own = given[row, subarray], densities[row, subarray]
                _follow(tracks[row], subarray, *own, peaks[subarray], sensors, parameters)
        if tracks[row].silence == 0:
            tracks[row].talked_over = companies[row] > 0.5
            for subarray in range(subarrays):
                if not listening[subarray]:  # so its DOA is out of date
                    tracks[row].visibility[subarray] *= _KEPT_WHILE_DEAF
    return free


@kernel
def _densities(
    track: Record, peaks: Records, sensors: Floats, parameters: Record, out: Floats
) -> None:
    """Fill (subarray, rank, way) with the density of each peak, if the track's source gave it."""
    subarrays = len(sensors)
    for subarray in range(subarrays):
        for rank in range(MAX_PEAKS):
            if peaks[subarray, rank].chance > 0 and track.visibility[subarray] > 0:
                out[subarray, rank, _EXPECTED] = motion.density(
                    track.filters[subarray], peaks[subarray, rank], sensors[subarray], parameters
                )
    if subarrays == 1:
        return
    expected = out[:, :, _EXPECTED].copy()
    for subarray in range(subarrays):
        for rank in range(MAX_PEAKS):
            if peaks[subarray, rank].chance > 0 and peaks[subarray, rank].detection >= 0:
                agreeing = seen = 0.0
                for other in range(subarrays):
                    for companion in range(MAX_PEAKS):
                        same = peaks[other, companion].detection == peaks[subarray, rank].detection
                        if same and other != subarray and peaks[other, companion].chance > 0:
                            fit = expected[other, companion]
                            agreeing += track.visibility[other] * fit / (1 + fit)
                            seen += track.visibility[other]
                agreeing, seen = agreeing / max(seen, 1.0), min(seen, 1.0)
                out[subarray, rank, _EXPECTED] *= parameters.misgrouping ** (seen - agreeing)
                # A peak where the filter expects one is no reason to begin the filter anew.
                out[subarray, rank, _GROUPED] = (
                    parameters.grouping_gain * agreeing / (1 + expected[subarray, rank]) ** 2
                )


@kernel
def _likelihoods(
    visibility: float,
    densities: Floats,
    peaks: Records,
    companies: tuple[float, float],
    parameters: Record,
    out: Floats,
) -> None:
    """Fill (hypothesis, peak or none) with likelihood ratios against the peak having no track."""
    others, company = companies
    at_rest = others * parameters.echo_at_rest
    detection = parameters.detection, at_rest, at_rest, others * parameters.echo_detection, 0.0
    for hypothesis in range(HYPOTHESES):
        out[hypothesis, MAX_PEAKS] = 1 - visibility * detection[hypothesis]
    out[SOUNDING, MAX_PEAKS] = 1 - parameters.detection
    for rank in range(MAX_PEAKS):
        if peaks[rank].chance > 0:
            other = untracked(peaks[rank], company, parameters)[2]
            expected = visibility * densities[rank, _EXPECTED] / other
            for hypothesis in range(HYPOTHESES):
                out[hypothesis, rank] = detection[hypothesis] * expected
            out[SOUNDING, rank] += (1 - visibility) * densities[rank, _GROUPED] / other
            out[SOUNDING, rank] *= evidence(peaks[rank], parameters)


@kernel
def _associate(tracks: Records, given: Floats, subarray: int, free: Floats) -> None:
    """Update the hypotheses by one subarray, and turn its likelihoods into probabilities."""
    weights = np.full((len(tracks), MAX_PEAKS + 1), 1e-300)
    for row in range(len(tracks)):
        for hypothesis in range(HYPOTHESES):
            for rank in range(MAX_PEAKS + 1):
                likelihood = given[row, subarray, hypothesis, rank]
                weights[row, rank] += tracks[row].hypotheses[hypothesis] * likelihood
    probabilities = marginals(weights)
    for row in range(len(tracks)):
        for hypothesis in range(HYPOTHESES):
            own, total = given[row, subarray, hypothesis], 1e-300
            for rank in range(MAX_PEAKS + 1):
                own[rank] *= probabilities[row, rank] / weights[row, rank]
                total += own[rank]
            tracks[row].hypotheses[hypothesis] *= total
            for rank in range(MAX_PEAKS + 1):
                own[rank] /= total
        for rank in range(MAX_PEAKS):
            free[rank] = max(free[rank] - probabilities[row, rank], 0.0)


@kernel
def _follow(
    track: Record,
    subarray: int,
    given: Floats,
    densities: Floats,
    peaks: Records,
    sensors: Floats,
    parameters: Record,
) -> None:
    """Update one filter of a track, and its visibility, given that the track is not nothing."""
    something = 1 - track.hypotheses[NOTHING] + 1e-12
    sounding, echo = track.hypotheses[SOUNDING] / something, track.hypotheses[ECHO] / something
    visibility, weights = track.visibility[subarray], np.zeros(MAX_PEAKS)
    strongest, strongest_weight, regrouped = 0, 0.0, 0.0
    for rank in range(MAX_PEAKS):
        expected = parameters.detection * visibility * densities[rank, _EXPECTED]
        grouped = (1 - visibility) * densities[rank, _GROUPED]
        own = sounding * given[SOUNDING, rank]
        elsewhere = own * grouped / (expected + grouped + 1e-300)
        weight = own - elsewhere + echo * given[ECHO, rank]
        weights[rank], regrouped = weight * (weight > NEGLIGIBLE**2), regrouped + elsewhere
        if elsewhere > strongest_weight:
            strongest, strongest_weight = rank, elsewhere
    # A subarray often misses a source that its filter still follows, so a miss does not count.
    taken = weights.sum()
    visibility = taken + max(1 - taken - regrouped, 0.0) * visibility
    if taken + regrouped > 0.5:
        track.silence, track.ranks[subarray] = 0, np.argmax(given[SOUNDING, :MAX_PEAKS])
    if strongest_weight > max(visibility, NEGLIGIBLE):
        start_filter(track, subarray, peaks[strongest], strongest_weight, sensors, parameters)
        return
    if len(sensors) > 1:  # a subarray may lose a source that moves, or is screened from it
        track.visibility[subarray] = visibility * (1 - sounding * parameters.losing * STEP_S)
    if taken > 0:
        state, noise = track.filters[subarray], track.noise[subarray]
        motion.update(state, peaks, weights / max(visibility, taken), sensors[subarray], parameters)
        best = np.argmax(weights)
        precision = taken / peaks[best].sigma ** 2
        noise[1] = (1 - STEP_S) * noise[1] + precision
        noise[0] += precision / noise[1] * (peaks[best].sigma - noise[0])
    if track.visibility[subarray] > 0 and (taken > 0 or (track.id and is_active(track))):
        motion.estimate(track.filters[subarray], sensors[subarray], track.estimates[subarray])


@kernel
def start_filter(
    track: Record,
    subarray: int,
    peak: Record,
    visibility: float,
    sensors: Floats,
    parameters: Record,
) -> None:
    """Begin a subarray's filter at a peak."""
    motion.start(track.filters[subarray], peak, parameters)
    motion.estimate(track.filters[subarray], sensors[subarray], track.estimates[subarray])
    track.visibility[subarray], track.has_places = visibility, False
    for axis in range(3):
        track.first_doas[subarray, axis] = peak.point[axis]
    track.noise[subarray, 0], track.noise[subarray, 1] = peak.sigma, peak.sigma**-2


@kernel
def bear(
    track: Record,
    lead: int,
    peaks: Records,
    listening: Bools,
    free: Floats,
    company: float,
    sensors: Floats,
    parameters: Record,
) -> bool:
    """Make `track` a tentative one for the detection of peak `lead`; whether to keep it."""
    lead_peak = peaks[lead // MAX_PEAKS, lead % MAX_PEAKS]
    track.id = track.silence = track.overlap = track.heard = 0
    track.voice = track.power = track.watched = 0
    track.restlessness = 1
    track.hidden = track.settled = track.spoke = track.clutter = False
    track.in_room, track.turned, track.talked_over = False, 0, company > 0.5
    track.visibility[:], track.ranks[:], track.fixed_from[:] = 0, -1, 0
    source, echo, total = untracked(lead_peak, company, parameters)
    false = total - source - echo
    missed = 1 - parameters.detection
    source *= missed ** (np.count_nonzero(listening) - 1)
    for subarray in range(len(sensors)):
        for rank in range(MAX_PEAKS):
            peak, visibility = peaks[subarray, rank], 1.0
            if peak.chance > 0 and peak.detection == lead_peak.detection:
                if subarray != lead // MAX_PEAKS:
                    support = parameters.grouping_gain * evidence(peak, parameters) / missed
                    support *= free[subarray, rank] / untracked(peak, company, parameters)[2]
                    source, visibility = source * (1 + support), support / (1 + support)
                start_filter(track, subarray, peak, visibility, sensors, parameters)
                track.ranks[subarray] = rank
    share = free[lead // MAX_PEAKS, lead % MAX_PEAKS] / (source + echo + false)
    track.hypotheses[:] = 0
    track.hypotheses[SOUNDING], track.hypotheses[ECHO] = share * source, share * echo
    track.hypotheses[NOTHING] = 1 - share * (source + echo)
    return bool(track.hypotheses[NOTHING] < 1 - NEGLIGIBLE)
