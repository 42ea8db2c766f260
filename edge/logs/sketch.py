"""What a picture needs of a log, gathered in one pass."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hearwhere.edge.logs.dots import Dots
from hearwhere.edge.logs.reading import Entry
from hearwhere.edge.speech import is_noise

NAMED = 10  # tracks beyond these share colours, so there is no legend
LISTED = 30  # runs or clips that get a label each

_azimuths = functools.partial(Dots, least_cell=0.5)
_places = functools.partial(Dots, least_cell=0.02)


@dataclass
class Sketch:
    """Runs lie end to end on one time axis."""

    active: Dots = field(default_factory=_azimuths)  # azimuth over time
    others: Dots = field(default_factory=_azimuths)  # those of `active` that are not voices
    speaker: Dots = field(default_factory=_azimuths)  # and those that have the floor
    levels: Dots = field(default_factory=_azimuths)  # dB over time
    held: Dots = field(default_factory=_azimuths)
    mirrors: Dots = field(default_factory=_azimuths)
    # By whether lines have a pose, since that changes the frame.
    places: dict[bool, Dots] = field(default_factory=lambda: defaultdict(_places))
    rig_path: Dots = field(default_factory=_places)
    names: dict[tuple[int, int], int] = field(default_factory=dict)  # run and id, to a track
    all_named: bool = True
    runs: dict[int, float] = field(default_factory=dict)  # where the first few begin
    clips: dict[float, str] = field(default_factory=dict)  # likewise
    only_clips: bool = True
    span: tuple[float, float] = (0.0, 0.0)
    clock: tuple[float, float] | None = None  # the first and last Unix time

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Sketch":
        """Read them all."""
        sketch, last_run, shift, when, start = cls(), 0, 0.0, 0.0, 0.0
        for run, t, line, _ in entries:
            if run != last_run:
                shift, start = (when, start) if last_run else (0.0, t)
                if len(sketch.runs) <= LISTED:
                    sketch.runs[run] = shift + t
            last_run, when = run, shift + t
            sketch._add(run, when, line)
        sketch.span = start, when
        return sketch

    def _add(self, run: int, when: float, line: dict[str, Any]) -> None:
        if "t" in line:
            self.only_clips = False
        elif len(self.clips) <= LISTED:
            self.clips[when] = line["file"]
        if "time" in line:
            self.clock = self.clock[0] if self.clock else line["time"], line["time"]
        if pose := line.get("pose"):
            self.rig_path.add(pose["x"], pose["y"], run, when)
        for source in line["sources"]:
            track = self._track(run, source["id"])
            azimuths = self.active if source["active"] else self.held
            azimuths.add(when, source["azimuth_deg"], track, when)
            if source["active"]:
                self._add_sound(source, line.get("speaker"), track, when)
            if source["active"] and source["mirror_deg"] is not None:
                self.mirrors.add(when, source["mirror_deg"], track, when)
            if source["active"] and (position := source["position"]):
                self.places[pose is not None].add(position[0], position[1], track, when)

    def _add_sound(self, source: dict[str, Any], speaker: object, track: int, when: float) -> None:
        if source["id"] == speaker:
            self.speaker.add(when, source["azimuth_deg"], track, when)
        elif is_noise(source.get("speech")):
            self.others.add(when, source["azimuth_deg"], track, when)
        if "level_db" in source:
            self.levels.add(when, source["level_db"], track, when)

    def _track(self, run: int, id_: int) -> int:
        """A number whose last digit is the track's colour."""
        if (track := self.names.get((run, id_))) is not None:
            return track
        if len(self.names) < NAMED:
            return self.names.setdefault((run, id_), len(self.names))
        self.all_named = False
        return (run * 1000 * NAMED) + id_ - 1
