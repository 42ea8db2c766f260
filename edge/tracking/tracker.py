"""Matching detections to tracks, and deciding when a track begins and ends."""

import itertools
import math

from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.tracking.fusion import Detection
from hearwhere.edge.tracking.phantoms import is_phantom
from hearwhere.edge.tracking.poses import STILL, Pose
from hearwhere.edge.tracking.sensors import Sensors
from hearwhere.edge.tracking.sources import MAX_SOURCES, Source, describe, is_masked
from hearwhere.edge.tracking.track import Track

_HELD_STEPS = round(8.0 / STEP_S)
_TRIAL_STEPS = round(0.6 / STEP_S)
_MAX_TRIALS = 4
_SAME_SOURCE, _LEFTOVER = 0.5, 1.5  # log odds
_ESTABLISHED = 1.0  # log odds in favour of a confirmed track
_WORTH_A_TRIAL = 0.4
# A sound's echoes come with it, so a source needs more evidence while another is sounding.
_CREDIT_ALONE, _CREDIT_IN_COMPANY, _CREDIT_IN_DOUBT = 1.7, 4.2, 9.0
_NEARBY, _MERGE_GAP = 0.35, 0.1  # in a listener's coordinates, about radians
_FADING_CHECKS = range(4, 40, 4)  # steps into a silence
_RECENT_STEPS = round(2.0 / STEP_S)


class Tracker:
    """Turns each step's detections into sources with lasting ids."""

    def __init__(self, sensors: Sensors) -> None:
        self._sensors = sensors
        self._tracks: list[Track] = []
        self._ids = itertools.count(1)
        self._step = 0
        self._pose = STILL

    def rewire(self, sensors: Sensors) -> None:
        """Carry on with `sensors`, which are new if listeners lost or regained microphones."""
        if sensors is not self._sensors:
            self._sensors = sensors
            for track in self._tracks:
                track.rewire(sensors)

    def wait(self, steps: int) -> None:
        """Let steps pass unheard."""
        for _ in range(min(steps, _HELD_STEPS + 1)):
            self.step([], self._pose)

    def step(self, detections: list[Detection], pose: Pose = STILL) -> list[Source]:
        """The sources after a step's detections, most confident first."""
        self._step += 1
        # The first pose names the frame; it is no movement.
        moved = self._pose is not STILL and pose != self._pose and self._tracks
        motion = pose.motion_since(self._pose) if moved else None
        self._pose = pose
        for track in self._tracks:
            track.predict(motion)
        self._associate(detections)
        self._confirm()
        for track in self._tracks:
            if track.id or motion is not None or len(self._sensors.grids) > 1:
                track.locate(self._step, pose_is_sure=pose.yaw_std < 0.02 and pose.place_std < 0.03)
        self._prune()
        return self._report()

    def _associate(self, detections: list[Detection]) -> None:
        """Best match first. A detection that a served track could also explain is its leftover."""
        pairs = [
            (track.odds(detection) + _ESTABLISHED * (track.id > 0), index, track)
            for index, detection in enumerate(detections)
            for track in self._tracks
        ]
        free, served = set(range(len(detections))), set()
        for odds, index, track in sorted(pairs, key=lambda pair: -pair[0]):
            if odds < _SAME_SOURCE or index not in free:
                continue
            if track not in served:
                track.update(detections[index], self._step)
                served.add(track)
                free.remove(index)
            elif track.id and odds > _LEFTOVER:
                free.remove(index)
        for index in sorted(free):
            if detections[index].chance > _WORTH_A_TRIAL:
                self._tracks.append(Track(self._sensors, self._step))
                self._tracks[-1].update(detections[index], self._step)

    def _confirm(self) -> None:
        for track in self._tracks:
            if (
                not track.id
                and track.credit >= _CREDIT_ALONE
                and track.credit >= self._price(track)
            ):
                track.id, track.heard = next(self._ids), self._step

    def _price(self, track: Track) -> float:
        """The credit that confirms `track`: more where a known sound could explain it."""
        if track.is_background():
            return _CREDIT_IN_DOUBT
        company = [other for other in self._tracks if other.id and other.active(self._step)]
        for gaps in (track.gaps(other).values() for other in company):
            if gaps and (max(gaps) < _NEARBY or min(gaps) < _MERGE_GAP):
                return _CREDIT_IN_DOUBT
        return _CREDIT_IN_COMPANY if company else _CREDIT_ALONE

    def _prune(self) -> None:
        confirmed: list[Track] = []
        trials: list[Track] = []
        for track in self._tracks:  # oldest first, so that the older id survives a merge
            silence = self._step - track.heard
            if not track.filters or silence > (_HELD_STEPS if track.id else _TRIAL_STEPS):
                continue
            if silence in _FADING_CHECKS and track.is_background():
                continue  # it has not paused, only become steady
            several_views = len(self._sensors.grids) > 1
            if track.id and several_views and is_phantom(track, self._tracks, self._step):
                continue
            if not any(self._same(track, other) for other in confirmed):
                (confirmed if track.id else trials).append(track)
        if len(confirmed) > MAX_SOURCES or len(trials) > _MAX_TRIALS:
            confirmed = sorted(confirmed, key=self._salience)[-MAX_SOURCES:]
            trials = sorted(trials, key=lambda track: track.credit)[-_MAX_TRIALS:]
        self._tracks = [track for track in self._tracks if track in confirmed or track in trials]

    def _same(self, younger: Track, older: Track) -> bool:
        """Two people whose paths cross are both established, and one of them walks."""
        if max(younger.gaps(older).values(), default=math.inf) > _MERGE_GAP:
            return False
        new = self._step - younger.born < _RECENT_STEPS
        return new or self._step - max(younger.walked, older.walked) > _RECENT_STEPS

    def _salience(self, track: Track) -> tuple[bool, int]:
        return track.fix is not None and not is_masked(self._sensors.rig, track.fix), track.heard

    def _report(self) -> list[Source]:
        sources, rig = [], self._sensors.rig
        for track in self._tracks:
            if track.id and track.fix is not None and not is_masked(rig, track.fix):
                source = describe(
                    rig, track.fix, self._sensors.by_array(track.looks.items()), self._pose
                )
                source.id, source.active = track.id, track.active(self._step)
                source.confidence = round(self._confidence(track), 3)
                sources.append(source)
        return sorted(sources, key=lambda source: (not source.active, -source.confidence))

    def _confidence(self, track: Track) -> float:
        """The chance that a source is there: it rises with evidence, and fades in a pause."""
        if track.active(self._step):
            return 1 - 0.3 * math.exp(-0.6 * track.credit)
        return 0.7 * math.exp(-(self._step - track.heard) / _HELD_STEPS)
