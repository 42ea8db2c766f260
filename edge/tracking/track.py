"""One source over time."""

import math

import numpy as np

from hearwhere.edge.conventions import STEP_S, STEP_SAMPLES, Floats
from hearwhere.edge.tracking import bearing_filter
from hearwhere.edge.tracking.fix import Fix
from hearwhere.edge.tracking.fusion import Detection
from hearwhere.edge.tracking.looks import expectation, look_at
from hearwhere.edge.tracking.sensors import Sensors
from hearwhere.edge.tracking.viewpoints import Viewpoints, carry

_ACTIVE_STEPS = round(0.55 / STEP_S)
_CREDIT_KEPT = math.exp(-STEP_S / 0.4)
_TOLL = 0.8  # so that a run of middling peaks, as echoes give, adds up to little
_BELIEVED, _WAKING_CREDIT = 0.7, 0.8
_WALKING_PACE = 0.08  # in a listener's coordinates: about radians a second
_DELAYS_KEPT = 0.85
_STALE_STEPS = round(3.0 / STEP_S)  # behind the other listeners
_RELOCATE_STEPS = 8  # in silence, to let the stated uncertainty grow


class Track:
    """Each listener's view is filtered on its own, and the fix is made afresh from those.

    So a range that nothing measures stays unknown, however long the source is heard.
    """

    def __init__(self, sensors: Sensors, step: int) -> None:
        self.id = 0  # until confirmed
        self.credit = 0.0  # recent evidence that the source is real, in nats
        self.doubt = 0.0  # steps in which it looked like a phantom
        self.born = self.heard = step
        self.walked = -math.inf  # the last step in which it was seen to move
        self.fix: Fix | None = None
        self.looks: dict[int, Floats] = {}
        self.filters: dict[int, Floats] = {}
        self._sensors = sensors
        self._heard_by: dict[int, int] = {}
        self._delays = sensors.delays()
        self._viewpoints = Viewpoints()
        self._updated = self._located = step
        self._changed = False

    def active(self, step: int) -> bool:
        """Whether it is sounding, pauses between words included."""
        return step - self.heard <= _ACTIVE_STEPS

    def rewire(self, sensors: Sensors) -> None:
        """Carry on with listeners that have lost or regained microphones."""
        for sensor, (old, new) in enumerate(zip(self._sensors.grids, sensors.grids, strict=True)):
            if old.kind != new.kind or not np.allclose(old.axes, new.axes, atol=0.02):
                self.filters.pop(sensor, None)
                self._heard_by.pop(sensor, None)
        self._sensors, self._delays = sensors, sensors.delays()

    def predict(self, motion: tuple[Floats, Floats] | None) -> None:
        """Move on by a step, in which the rig's frame changed by `motion`."""
        self.credit *= _CREDIT_KEPT
        for state in self.filters.values():
            bearing_filter.predict(state)
        if motion is not None and self.fix is not None:
            self._viewpoints.move(*motion)
            self.fix = carry(self.fix, self.filters, self._sensors.blanks, *motion)
            self._delays = self._sensors.delays()
            self._changed = True

    def odds(self, detection: Detection) -> float:
        """Log odds that `detection` is this source rather than another."""
        total = 0.0
        for peak in detection.peaks:
            state = self.filters.get(peak.sensor)
            if state is None:
                if self.fix is None:
                    continue
                blank = self._sensors.blanks[peak.sensor]
                point, variance = expectation(blank, self.fix.places, self.fix.weights)
                state = bearing_filter.start(point, math.sqrt(variance + 0.03**2))
            acuity = self._sensors.grids[peak.sensor].acuity
            odds = bearing_filter.odds(state, peak.point, peak.sigma, acuity)
            total += math.log(peak.chance * odds + 1.02 - peak.chance)
        return total

    def update(self, detection: Detection, step: int) -> None:
        """Take in a detection of this source."""
        belief = 0.0
        for peak in detection.peaks:
            state = self.filters.get(peak.sensor)
            if state is not None:
                acuity = self._sensors.grids[peak.sensor].acuity
                own = bearing_filter.update(state, peak.point, peak.sigma, peak.chance, acuity)
            elif peak.chance > 0.5 or peak is detection.peaks[0]:
                self.filters[peak.sensor] = bearing_filter.start(peak.point, peak.sigma)
                own = peak.chance
            else:
                continue
            belief = max(belief, own * (peak.chance > 0.3))
            if own > 0.5 or state is None:
                self._heard_by[peak.sensor] = step
        self.credit += max(-math.log(1.005 - detection.chance) - _TOLL, 0) * min(2 * belief, 1.0)
        if belief > _BELIEVED and (self.active(step) or self.credit > _WAKING_CREDIT):
            self.heard = step
        if self._delays is not None:
            keep = _DELAYS_KEPT if step - self._updated < 32 else 0.3
            self._delays.add(detection.peaks, step * STEP_SAMPLES, keep)
        self._updated, self._changed = step, True

    def locate(self, step: int, pose_is_sure: bool) -> None:
        """Bring `looks` and `fix` up to date."""
        pace = max((bearing_filter.speed(state) for state in self.filters.values()), default=0.0)
        if pace > _WALKING_PACE and self.active(step):
            self.walked, self._changed = step, True
        if not (self._changed or step - self._located >= _RELOCATE_STEPS) or not self.filters:
            return
        for sensor, heard in list(self._heard_by.items()):
            if self.heard - heard > _STALE_STEPS and len(self.filters) > 1:
                del self.filters[sensor], self._heard_by[sensor]
        blanks, fixer = self._sensors.blanks, self._sensors.fixer
        self.looks = {
            sensor: look_at(blanks[sensor], *bearing_filter.estimate(state))
            for sensor, state in self.filters.items()
        }
        looks = list(self.looks.values())
        fresh = self.heard == step and pose_is_sure
        self.fix, looks = self._viewpoints.locate(fixer, looks, fresh)
        if self.id and self.fix is not None and self._delays is not None:
            blur_m = 1.5 * pace + 0.1 * (step - self.heard) * STEP_S
            self.fix = self._delays.refine(fixer, looks, self.fix, blur_m)
        self._located, self._changed = step, False

    def is_background(self) -> bool:
        """Whether the steady background comes from here."""
        points = {n: bearing_filter.estimate(state)[0] for n, state in self.filters.items()}
        return self._sensors.is_background(points)

    def heard_since(self, step: int) -> list[int]:
        """The listeners that have heard it since `step`."""
        return [sensor for sensor, heard in self._heard_by.items() if heard >= step]

    def gaps(self, other: "Track") -> dict[int, float]:
        """How far apart the two are, for each listener that sees both."""
        shared = self.filters.keys() & other.filters.keys()
        return {n: bearing_filter.gap(self.filters[n], other.filters[n]) for n in shared}
