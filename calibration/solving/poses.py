"""Each array's position and yaw from sightings, and whether they settle it."""

from dataclasses import dataclass

import numpy as np

from hearwhere.calibration.listening.sightings import Sightings
from hearwhere.calibration.solving.layout import Layout, Tape
from hearwhere.calibration.solving.survey import Survey
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Rig

_STEADY_M = 0.03  # the most that paths between devices may stray from a steady drift


@dataclass(frozen=True)
class Poses:
    """Deviations are (array, 3), of x, y and yaw. Without marks they leave out the sketch's frame."""

    layout: Layout
    deviations: Floats
    unaided: Floats  # without the delays between devices, which rest on steady clocks
    heard_tapes: Floats  # (tape, 2): what the sound alone makes of each tape, and its deviation
    tape_strains: Floats  # (tape,) deviations by which all else contradicts each


def fit_poses(rig: Rig, sightings: Sightings, tapes: list[Tape], marks: Floats | None) -> Poses:
    """Tapes are drawn taut last, so that a wrong one shows instead of bending the rest."""
    survey = Survey(rig, sightings)
    layout = Layout.start(survey, tapes, marks)
    if survey.span_m < 2:  # directions alone hardly tell range, nor so which side is which
        layout.pairs = survey.one_clock
    for slack in (0.15, 0.05, 0.0):
        layout.tighten(slack, survey.span_m * slack)
    if survey.one_clock.any():
        layout.pairs = survey.one_clock
        _bring_in_paths(layout)
    if np.isfinite(sightings.path_sigmas_m[:, ~survey.one_clock]).any():
        layout = _across_clocks(layout)
    heard_tapes = _taped(layout, layout.bundle().covariance(layout.shared, layout.places))
    layout.taut = True
    for _ in range(2):
        layout.tighten(0.0)
    covariance = layout.bundle().covariance(layout.shared, layout.places)
    unaided = layout.copy()
    unaided.pairs = survey.one_clock
    fitted, sigmas = _taped(layout, covariance).T
    play = np.array([tape.sigma_m for tape in tapes])
    left = np.sqrt(np.maximum(play**2 - sigmas**2, 1e-4 * play**2))
    return Poses(
        layout,
        _deviations(layout, covariance),
        _deviations(layout, unaided.bundle().covariance(layout.shared, layout.places)),
        heard_tapes,
        np.abs(fitted - [tape.metres for tape in tapes]) / left,
    )


def _bring_in_paths(layout: Layout) -> None:
    for share in (0.04, 0.012, 0.004, 0.0):
        layout.tighten(0.0, share * layout.survey.span_m)


def _across_clocks(layout: Layout) -> Layout:
    """The fit with delays between devices too, if an offset and a drift for each explain them."""
    survey, trial = layout.survey, layout.copy()
    rows = len(survey.row_parts)
    devices = np.array([part.device for part in survey.rig.parts])[survey.pairs]
    misfits = layout.misfits(layout.shared, layout.places)[:, rows:]
    measured = np.isfinite(survey.sightings.path_sigmas_m)
    phases = (survey.sightings.times_s - survey.sightings.times_s.mean())[:, None] + 0 * misfits
    for device, clock in enumerate(survey.unknowns(trial.shared).clocks, 1):
        signs = (devices == [device, 0]).all(axis=1) * 1.0 - (devices == [0, device]).all(axis=1)
        usable = measured & (signs != 0)
        if usable.sum() < 6:
            return layout
        late, phase = (misfits * signs)[usable], phases[usable] / np.ptp(phases)
        early = phase < np.median(phase)
        ends = np.array([[np.median(a[half]) for half in (early, ~early)] for a in (phase, late)])
        drift = np.diff(ends[1])[0] / np.diff(ends[0])[0]
        clock[:] = np.median(late - drift * phase), drift
    trial.pairs = np.ones_like(layout.pairs)
    _bring_in_paths(trial)
    across = measured & ~survey.one_clock
    strays = np.abs(trial.misfits(trial.shared, trial.places)[:, rows:][across])
    steady = np.mean(strays < _STEADY_M) > 0.7 and trial.scales[0] < 1.5 * layout.scales[0] + 0.3
    return trial if steady else layout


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
