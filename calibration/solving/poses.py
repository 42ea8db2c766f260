"""Each array's position and yaw from sightings, and whether they settle it."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hearwhere.calibration.listening.sightings import Sightings
from hearwhere.calibration.solving.clocks import clocks_differ
from hearwhere.calibration.solving.layout import Layout, Tape
from hearwhere.calibration.solving.survey import Survey
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Rig

# Speech errs by more than any model of its bias foresees: these are fitted in simulated rooms.
# A wall behind a board adds its mirror image to a lasting sound, which hides part of a turn.
_SPEECH_TIMES, _SPEECH_YAW, _SPEECH_LENGTH = 2.6, np.radians(3.7), 0.025
_CELL_M = 0.05
_NUDGE, _OTHER_YAW = np.radians([5, 3])
_UNSTEADY = 8.0  # times their deviation
# The share of delays between devices that must fit, and how much worse bearings may then get.
_STEADY = {"claps": (0.8, 1.4), "speech": (0.6, 2.2)}


@dataclass(frozen=True)
class Poses:
    """Deviations are (array, 3), of x, y and yaw. Without marks, they omit the sketch's frame."""

    layout: Layout
    deviations: Floats
    unaided: Floats  # without the delays between devices, which rest on steady clocks
    heard_tapes: Floats  # (tape, 2): what the sound alone makes of each tape, and its deviation
    tape_strains: Floats  # (tape,) deviations by which all else contradicts each
    mirrored: bool  # other yaws fit as well, with the sounds on the other side
    clocks_differ: bool  # between arrays that the rig file puts on one device


def fit_poses(rig: Rig, sightings: Sightings, tapes: list[Tape], marks: Floats | None) -> Poses:
    """Tapes are drawn taut last, so that a wrong one shows instead of bending the rest."""
    survey = Survey(rig, sightings)
    layout = Layout.start(survey, tapes, marks)
    if survey.span_m < 2:  # directions alone hardly tell range, nor so which side is which
        layout.pairs = survey.one_clock
    for slack in (0.15, 0.05, 0.0):
        layout.tighten(slack, survey.span_m * slack)
    bare_noise = None if layout.pairs.any() else float(layout.scales[0])
    if survey.one_clock.any():
        layout.pairs = survey.one_clock
        _bring_in_paths(layout)
    mirrored = False
    if marks is None and survey.in_one_line and survey.one_clock.any():
        layout, mirrored = _either_side(layout)
    speech, across = sightings.kind == "speech", ~survey.one_clock
    across = across & np.isfinite(sightings.path_sigmas_m)
    if across.any() and not speech:
        layout = _across_clocks(layout)
    heard_tapes = _taped(layout, layout.bundle().covariance(layout.shared, layout.places))
    heard_tapes[:, 1] = np.hypot(heard_tapes[:, 1], _SPEECH_LENGTH * speech * heard_tapes[:, 0])
    differ = clocks_differ(layout, bare_noise)  # before a wrong tape can spoil the fit too
    layout.taut = True
    layout.tighten(0.0)
    if across.any() and speech:  # too biased to be trusted with the scale
        layout = _across_clocks(layout)
    layout.tighten(0.0)
    covariance = layout.bundle().covariance(layout.shared, layout.places)
    unaided = layout.copy()
    unaided.pairs = survey.one_clock
    fitted, sigmas = _taped(layout, covariance).T
    play = np.array([tape.sigma_m for tape in tapes])
    left = np.sqrt(np.maximum(play**2 - sigmas**2, 1e-4 * play**2))
    strains = np.abs(fitted - [tape.metres for tape in tapes]) / left * (len(tapes) > 1)
    deviations = _deviations(layout, covariance)
    if speech:
        deviations = np.hypot(deviations * [_SPEECH_TIMES, _SPEECH_TIMES, 1], [0, 0, _SPEECH_YAW])
        strains /= _SPEECH_TIMES
    bare = _deviations(layout, unaided.bundle().covariance(layout.shared, layout.places))
    return Poses(layout, deviations, bare, heard_tapes, strains, mirrored, differ)


def _bring_in_paths(layout: Layout) -> None:
    for share in (0.04, 0.012, 0.004, 0.0):
        layout.tighten(0.0, share * layout.survey.span_m)


def _either_side(layout: Layout) -> tuple[Layout, bool]:
    """Lines in a row hardly tell front from back, and wrong sides trap the fit.

    Gives the best fit from several starts, and whether its mirror image is as good.
    """
    fits, count = [], len(layout.survey.centres)
    for signs in itertools.islice(itertools.product((1, -1), repeat=count), 8):
        trial = layout.copy()
        trial.scales[:] = 1
        yaws = trial.survey.unknowns(trial.shared).poses[:, 2]
        yaws[:] = _NUDGE * np.array(signs) - trial.survey.slants(trial.shared)
        for _ in range(3):
            trial.tighten(0.002, 0.0005)
        cost = np.sum(trial.bundle().errors(trial.shared, trial.places) ** 2)
        oddness = trial.survey.oddness(trial.places).sum()
        yaws = trial.survey.slants(trial.shared) + trial.survey.unknowns(trial.shared).poses[:, 2]
        behind = (trial.places - trial.survey.centres[0]) @ trial.survey.axes[0, 1] < 0
        fits.append((cost, oddness, yaws, behind, trial))
    cost, oddness, yaws, behind, best = min(fits, key=lambda fit: fit[0] + fit[1])
    best.tighten(0.0)
    return best, any(
        other_cost < 1.1 * cost + 8
        and other_oddness < oddness + len(behind) / 2
        and np.abs(other_yaws - yaws).max() > _OTHER_YAW
        and np.mean(other_behind != behind) > 0.5
        for other_cost, other_oddness, other_yaws, other_behind, _ in fits
    )


def _across_clocks(layout: Layout) -> Layout:
    """The fit with delays between devices too, if an offset and a drift for each explain them."""
    survey, trial = layout.survey, layout.copy()
    sightings, rows = survey.sightings, len(survey.row_parts)
    devices = np.array([part.device for part in survey.rig.parts])[survey.pairs]
    lates = sightings.paths_m - survey.foresee(layout.shared, layout.places)[1][..., None]
    measured = np.isfinite(sightings.path_sigmas_m)
    drifts = survey.unknowns(survey.sigmas).clocks[:, 1]
    for device, clock in enumerate(survey.unknowns(trial.shared).clocks, 1):
        signs = (devices == [device, 0]).all(axis=1) * 1.0 - (devices == [0, device]).all(axis=1)
        sounds, pairs = np.nonzero(measured & (signs != 0))
        if len(sounds) < 6:
            return layout
        merits = sightings.merits[sounds, pairs]
        clock[:] = _steady_clock(
            lates[sounds, pairs] * signs[pairs, None],
            survey.phases[sounds, None],
            np.exp((merits - merits[:, :1]) / 2),
            1.5 * drifts[device - 1],
        )
    trial.pairs = np.ones_like(layout.pairs)
    _bring_in_paths(trial)
    across = measured & ~survey.one_clock
    fitting = np.mean(trial.inliers()[:, rows:][across])
    least_fitting, most_worse = _STEADY[sightings.kind]
    steady = fitting > least_fitting and trial.scales[2] < _UNSTEADY
    # Delays can always be met by moving the sounds; a clock that jumps shows in the bearings.
    steady &= trial.scales[0] < most_worse * layout.scales[0] + 0.1
    return trial if steady else layout


def _steady_clock(lates: Floats, phases: Floats, votes: Floats, most: float) -> tuple[float, float]:
    """The offset and drift that most rivals (sound, rival) agree on, by a Hough transform."""
    middle, fits = np.median(lates), []
    edges = middle + np.arange(-25, 25, _CELL_M)
    for drift in np.arange(-most, most, 2 * _CELL_M):
        counts = np.histogram(lates - drift * phases, edges, weights=votes)[0]
        smooth = gaussian_filter1d(counts, 5)
        fits.append((smooth.max(), edges[smooth.argmax()] + _CELL_M / 2, drift))
    return max(fits)[1:]


def _taped(layout: Layout, covariance: Floats) -> Floats:
    lengths = layout.taped(layout.shared)
    nudged = layout.shared + 1e-6 * np.eye(len(layout.shared))
    slopes = np.array([layout.taped(shared) - lengths for shared in nudged]).T / 1e-6
    return np.column_stack([lengths, np.sqrt(np.sum(slopes @ covariance * slopes, axis=1))])


def _deviations(layout: Layout, covariance: Floats) -> Floats:
    """Sound cannot tell a shift or turn of the whole rig, so those are projected out."""
    centres = layout.survey.moved_centres(layout.shared)
    count = centres.size
    keep = np.eye(count)
    if layout.marks is None:
        x, y, _ = (centres - centres.mean(axis=0)).T
        moves = np.zeros((len(centres), 3, 3))
        moves[:, 0, 0] = moves[:, 1, 1] = 1
        moves[:, :, 2] = np.column_stack([-y, x, np.ones_like(x)])
        flat = (moves * np.array([1, 1, 1e-3])[:, None]).reshape(count, 3)
        keep -= moves.reshape(count, 3) @ np.linalg.pinv(flat) * np.tile([1, 1, 1e-3], len(x))
    variances = np.diag(keep @ covariance[:count, :count] @ keep.T)
    return np.asarray(np.sqrt(np.abs(variances)).reshape(-1, 3))
