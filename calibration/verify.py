"""`verify`: whether a rig file still matches the hardware."""

from dataclasses import replace

import numpy as np

from hearwhere.calibration.channels import calibrate_channels
from hearwhere.calibration.geometry import describe_fit
from hearwhere.calibration.listening.clap_sightings import sight_claps
from hearwhere.calibration.listening.sightings import Sightings
from hearwhere.calibration.microphones import sharp_microphones
from hearwhere.calibration.outcome import Outcome, Unsettled
from hearwhere.calibration.solving.layout import Layout
from hearwhere.calibration.solving.survey import Survey
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Rig

_LONGEST, _SHORTEST = 1.12, 0.6  # of a direction that should be a unit vector
_PLAY, _PLAY_YAW = 0.003, np.radians(0.6)  # what a good rig file may be off; of the rig's span
_STRAIN, _AGREEING = 9.0, 0.75


def verify_rig(rig: Rig, audio: Floats, marks: Floats | None) -> Outcome:
    """The verdict is "mismatch" if anything is found. It changes no key."""
    try:
        outcome = calibrate_channels(rig, audio, marks)
    except Unsettled as refusal:
        if not refusal.outcome.findings:
            raise
        outcome = replace(refusal.outcome, advice=[])
    outcome.array_keys, outcome.turns_deg = {}, {}
    if outcome.findings:
        outcome.doubts, outcome.advice = [], ["Run `edge-calibrate channels` to correct the rig."]
    else:
        sightings = sight_claps(rig, sharp_microphones(rig, audio))
        _check_sizes(rig, sightings, outcome)
        if not outcome.findings and len(rig.arrays) > 1:
            _check_poses(rig, sightings, outcome)
    outcome.summary = " ".join(outcome.findings) or "The rig file matches the hardware."
    if outcome.findings:
        outcome.verdict = "mismatch"
    return outcome


def _check_sizes(rig: Rig, sightings: Sightings, outcome: Outcome) -> None:
    """No sound is later between two microphones than it takes to cross from one to the other."""
    lengths = np.sort(np.linalg.norm(sightings.points, axis=2), axis=0)[-2:][0]
    for part, length in zip(rig.parts, lengths, strict=True):
        if length > _LONGEST or (length < _SHORTEST and len(rig.parts) == 1):
            outcome.findings.append(
                f"Array {rig.arrays[part.array].name!r} sounds {length:.2f} times as wide as the "
                "rig file says."
            )
            outcome.advice = ["Check its sample rate, and run `edge-calibrate spacing`."]


def _check_poses(rig: Rig, sightings: Sightings, outcome: Outcome) -> None:
    """Compare a fit in which the arrays may move with one in which they give only a little."""
    survey, costs = Survey(rig, sightings.heard_by(2)), []
    layout = Layout.start(survey, [], None)
    layout.pairs = survey.one_clock
    for times in (12, 1):
        play_m = max(_PLAY * survey.span_m, 0.003)
        survey.unknowns(survey.sigmas).poses[:] = times * np.array([play_m, play_m, _PLAY_YAW])
        for slack in (0.1, 0.02, 0.003):
            layout.tighten(slack, slack * survey.span_m / 4)
        bundle = layout.bundle()
        errors = bundle.errors(layout.shared, layout.places)
        costs.append(np.sum(errors**2) + np.sum(bundle.priors(layout.shared) ** 2))
    strain, fit = costs[1] - costs[0], describe_fit(layout)
    outcome.residuals, outcome.residual_unit = fit.residuals, fit.residual_unit
    outcome.places = fit.places
    if strain > _STRAIN or layout.inliers().sum() < _AGREEING * np.isfinite(layout.sigmas()).sum():
        outcome.findings.append("The arrays disagree on where the claps were: one has moved.")
        outcome.advice = ["Run `edge-calibrate geometry`."]
    elif len(rig.devices) == len(rig.arrays) == 2:
        outcome.advice.append(
            "Two arrays on separate devices cannot check each other, so a turn of under 30° or a "
            "shift goes unseen."
        )
