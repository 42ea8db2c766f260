"""Whether arrays that the rig file puts on one device really share a clock."""

import numpy as np

from hearwhere.calibration.solving.bundle import Bundle
from hearwhere.calibration.solving.layout import Layout
from hearwhere.edge.conventions import Floats

_PLAY_M = 0.004  # 12 us, by which converters on one clock may differ
_STRAIN, _NOISIER = 4.5, 2.2


def clocks_differ(layout: Layout, bare_noise: float | None) -> bool:
    """The delays alone never show it, since moving the arrays and the sounds meets them all.

    In a room, that spoils the directions, whose scale without delays was `bare_noise`. On a robot
    there is no such fit, but a late array is told from a moved one.
    """
    if layout.survey.sightings.kind != "claps" or not layout.survey.one_clock.any():
        return False
    if bare_noise is None:
        # The fit has bent to suit the wrong clock, and one start may not get it out of that.
        return min(_strain(layout, start) for start in (0.0, -0.2, 0.2))[1] > _STRAIN
    return bool(layout.scales[0] > _NOISIER * bare_noise)


def _strain(layout: Layout, start: float) -> tuple[float, float]:
    """The noise that is left, and by how many deviations one device's arrays seem to be late.

    The search starts with them late by `start` times the rig's span.
    """
    survey, trial, count = layout.survey, layout.copy(), len(layout.shared)
    devices = [array.device for array in survey.rig.arrays]
    followers = [index for index, device in enumerate(devices) if device in devices[:index]]
    if not followers:
        return 0.0, 0.0
    signs = np.array([(survey.owners[survey.pairs] == index) @ [1, -1] for index in followers])

    def errors(shared: Floats, places: Floats) -> Floats:
        trial.paths_m = layout.paths_m - shared[count:] @ signs
        return bundle.errors(shared[:count], places)

    def priors(shared: Floats) -> Floats:
        return np.append(bundle.priors(shared[:count]), shared[count:] / survey.span_m)

    freed = Bundle(errors, priors)
    shared = np.append(layout.shared, np.full(len(followers), start * survey.span_m))
    for _ in range(3):  # what a late array did to the fit was taken for noise
        bundle = trial.bundle()
        shared, trial.places = freed.solve(shared, trial.places)
        trial.shared, trial.paths_m = shared[:count], layout.paths_m - shared[count:] @ signs
        trial.rescale()
    bundle, lates_m = trial.bundle(), shared[count:]
    covariance = freed.covariance(shared, trial.places)[count:, count:]
    covariance += _PLAY_M**2 * np.eye(len(followers))
    strain = np.sqrt(lates_m @ np.linalg.solve(covariance, lates_m) / len(followers))
    misfits = trial.misfits(trial.shared, trial.places)[np.isfinite(trial.sigmas())]
    return float(np.abs(misfits).mean()), float(strain)
