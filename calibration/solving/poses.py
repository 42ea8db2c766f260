"""Each array's position and yaw from observations, and whether they settle it."""

import itertools
from dataclasses import dataclass

import numpy as np

from hearwhere.calibration.listening.observations import Observations
from hearwhere.calibration.solving.clocks import (
    Lateness,
    across_clocks,
    find_lateness,
    tdoas_contradict,
    with_free_clocks,
)
from hearwhere.calibration.solving.layout import Layout, Tape
from hearwhere.calibration.solving.sensor_model import SensorModel
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Rig

# Speech errs by more than any model of its bias predicts: these are fitted in simulated rooms.
# A wall behind a board adds its mirror image to a lasting sound, which hides part of a turn.
_SPEECH_TIMES, _SPEECH_YAW, _SPEECH_LENGTH = 2.6, np.radians(3.7), 0.025
_SPEECH_WALL = np.array([0.035, 0.035, np.radians(10)])  # of span and of yaw, by a wall's evidence
_WALL_TIMES, _WALL_YAW = 0.4, np.radians(0.6)  # what near walls add for claps, fitted likewise
_NUDGE, _OTHER_YAW = np.radians([5, 3])


@dataclass(frozen=True)
class Poses:
    """Deviations are (array, 3), of x, y and yaw. Without marks, they omit the sketch's frame."""

    layout: Layout
    deviations: Floats
    unaided: Floats  # without the TDOAs between devices, which rest on steady clocks
    heard_tapes: Floats  # (tape, 2): what the sound alone makes of each tape, and its deviation
    tape_scores: Floats  # (tape,) deviations by which all else contradicts each
    mirrored: bool  # other yaws fit as well, with the sounds on the other side
    lateness: Lateness | None  # between arrays that the rig file puts on one device
    tdoas_contradict: bool  # the DOAs, between such arrays


def fit_poses(
    rig: Rig, observations: Observations, tapes: list[Tape], marks: Floats | None
) -> Poses:
    """Tapes are drawn taut last, so that a wrong one shows instead of bending the rest."""
    model = SensorModel(rig, observations)
    layout = Layout.start(model, tapes, marks)
    if model.span_m < 2:  # DOAs alone hardly tell range, nor so which side is which
        layout.pairs = model.one_clock
    for slack in (0.15, 0.05, 0.0):
        layout.tighten(slack, model.span_m * slack)
    doas_alone = None if layout.pairs.any() else layout.copy()
    if model.one_clock.any():
        layout.pairs = model.one_clock
        layout.bring_in_tdoas()
    mirrored = False
    if marks is None and model.in_one_line and model.one_clock.any():
        layout, mirrored = _either_side(layout)
    speech, across = observations.kind == "speech", ~model.one_clock
    across = across & np.isfinite(observations.tdoa_sigmas_m)
    if across.any() and not speech:
        layout = across_clocks(layout)
    heard_tapes = _taped(layout, layout.covariance())
    heard_tapes[:, 1] = np.hypot(heard_tapes[:, 1], _SPEECH_LENGTH * speech * heard_tapes[:, 0])
    freed, lateness, contradicted = None, None, False
    if model.followers.any():  # before a wrong tape can spoil the fit too
        freed = with_free_clocks(layout, doas_alone)
        lateness, contradicted = find_lateness(freed), tdoas_contradict(layout, doas_alone)
    layout.taut = True
    layout.tighten(0.0)
    if across.any() and speech:  # too biased to be trusted with the scale
        layout = across_clocks(layout)
    layout.tighten(0.0)
    covariance = layout.covariance()
    unaided = layout.copy()
    unaided.pairs = model.one_clock
    fitted, sigmas = _taped(layout, covariance).T
    play = np.array([tape.sigma_m for tape in tapes])
    left = np.sqrt(np.maximum(play**2 - sigmas**2, 1e-4 * play**2))
    scores = np.abs(fitted - [tape.metres for tape in tapes]) / left * (len(tapes) > 1)
    scores /= _SPEECH_TIMES if speech else 1
    deviations = _with_bias(model, _deviations(layout, covariance))
    if freed is not None and model.clock_is_assumed:
        deviations = np.maximum(deviations, _deviations_if_late(layout, freed))
    bare = _deviations(layout, unaided.covariance())
    return Poses(layout, deviations, bare, heard_tapes, scores, mirrored, lateness, contradicted)


def _with_bias(model: SensorModel, deviations: Floats) -> Floats:
    """Deviations widened for the errors that leave no trace in the fit."""
    if model.observations.kind == "speech":
        evidence = np.zeros((len(deviations), 3))
        for array, wall in model.observations.walls.items():
            evidence[array, 2] = wall.evidence
        evidence[:, :2] = evidence.max()  # one array's bent DOAs move them all
        walls = evidence * _SPEECH_WALL * [model.span_m, model.span_m, 1]
        scaled = deviations * [_SPEECH_TIMES, _SPEECH_TIMES, 1]
        return np.asarray(np.hypot(np.hypot(scaled, [0, 0, _SPEECH_YAW]), walls))
    times = 1 + _WALL_TIMES * model.walled.mean()
    walls = np.outer(model.walled, [0, 0, _WALL_YAW])
    return np.asarray(np.hypot(deviations * [times, times, 1], walls))


def _deviations_if_late(layout: Layout, freed: Layout) -> Floats:
    """How far `layout` may be off if an array is late by too little to be noticed.

    The fit with free clocks is right whatever the lateness, so this is the RMS distance from it.
    """
    if freed.tapes:
        freed.taut = True
        freed.tighten(0.0)
    deviations = _with_bias(freed.model, _deviations(freed, freed.covariance()))
    apart = layout.model.unknowns(layout.shared - freed.shared).poses
    return np.hypot(deviations, (_gauge(layout) @ apart.ravel()).reshape(-1, 3))


def _either_side(layout: Layout) -> tuple[Layout, bool]:
    """Lines in a row hardly tell front from back, and wrong sides trap the fit.

    Gives the best fit from several starts, and whether its mirror image is as good.
    """
    fits, count = [], len(layout.model.centres)
    for signs in itertools.islice(itertools.product((1, -1), repeat=count), 8):
        trial = layout.copy()
        trial.scales[:] = 1
        yaws = trial.model.unknowns(trial.shared).poses[:, 2]
        yaws[:] = _NUDGE * np.array(signs) - trial.model.slants(trial.shared)
        for _ in range(3):
            trial.tighten(0.002, 0.0005)
        cost = np.sum(trial.bundle().errors(trial.shared, trial.places) ** 2)
        prior_cost = trial.model.prior_cost(trial.places).sum()
        yaws = trial.model.slants(trial.shared) + trial.model.unknowns(trial.shared).poses[:, 2]
        behind = (trial.places - trial.model.centres[0]) @ trial.model.axes[0, 1] < 0
        fits.append((cost, prior_cost, yaws, behind, trial))
    cost, prior_cost, yaws, behind, best = min(fits, key=lambda fit: fit[0] + fit[1])
    best.tighten(0.0)
    return best, any(
        other_cost < 1.1 * cost + 8
        and other_prior_cost < prior_cost + len(behind) / 2
        and np.abs(other_yaws - yaws).max() > _OTHER_YAW
        and np.mean(other_behind != behind) > 0.5
        for other_cost, other_prior_cost, other_yaws, other_behind, _ in fits
    )


def _taped(layout: Layout, covariance: Floats) -> Floats:
    lengths = layout.taped(layout.shared)
    nudged = layout.shared + 1e-6 * np.eye(len(layout.shared))
    jacobian = np.array([layout.taped(shared) - lengths for shared in nudged]).T / 1e-6
    return np.column_stack([lengths, np.sqrt(np.sum(jacobian @ covariance * jacobian, axis=1))])


def _deviations(layout: Layout, covariance: Floats) -> Floats:
    keep = _gauge(layout)
    variances = np.diag(keep @ covariance[: len(keep), : len(keep)] @ keep.T)
    return np.asarray(np.sqrt(np.abs(variances)).reshape(-1, 3))


def _gauge(layout: Layout) -> Floats:
    """The projection that takes out a shift or turn of the whole rig, which sound cannot tell."""
    centres = layout.model.moved_centres(layout.shared)
    count = centres.size
    keep = np.eye(count)
    if layout.marks is None:
        x, y, _ = (centres - centres.mean(axis=0)).T
        moves = np.zeros((len(centres), 3, 3))
        moves[:, 0, 0] = moves[:, 1, 1] = 1
        moves[:, :, 2] = np.column_stack([-y, x, np.ones_like(x)])
        flat = (moves * np.array([1, 1, 1e-3])[:, None]).reshape(count, 3)
        keep -= moves.reshape(count, 3) @ np.linalg.pinv(flat) * np.tile([1, 1, 1e-3], len(x))
    return keep
