"""One run of a command: check the files, get the audio, solve, then write the rig and reports."""

import logging
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomli

from hearwhere.calibration.guide import Stage, record_live
from hearwhere.calibration.outcome import Outcome, Unsettled
from hearwhere.calibration.recordings import read_recording
from hearwhere.calibration.report.document import Report, as_json, as_text
from hearwhere.calibration.report.page import as_html
from hearwhere.calibration.rig_file import calibrated
from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.output_files import check_output, free_names, saving
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.schema import read_text

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Files:
    """What the command line names. With no `recording`, one is made."""

    rig_file: Path
    recording: Path | None
    out: Path | None
    report: Path | None
    json: bool
    force: bool = False


class Session:
    """Whatever can be refused without audio is refused before anyone claps."""

    def __init__(self, command: str, files: Files, *other_inputs: Path) -> None:
        self._command, self._files = command, files
        self.rig = load_rig(files.rig_file)
        self._text = read_text(files.rig_file, "a rig file")
        self._inputs = files.rig_file, files.recording, *other_inputs
        self._reports = self._report_paths()
        for path in filter(None, (files.out, *self._reports)):
            check_output(path, files.force, self._inputs)
        if files.out in self._reports:
            raise InputError(f"{files.out}: is named as both rig and report. Change one name.")
        self.recording = files.recording
        self.began: float | None = None  # Unix time, of a recording made here

    def index(self, name: str) -> int:
        """Of the array that an option names."""
        names = [array.name for array in self.rig.arrays]
        if name not in names:
            raise InputError(f"{self.rig.origin} has no array {name!r}. Use {', '.join(names)}.")
        return names.index(name)

    def profiled(self) -> list[int]:
        """The arrays whose microphones come from a board's profile."""
        tables = tomli.loads(self._text)["array"]
        return [index for index, table in enumerate(tables) if not table.keys() & {"mics", "ula"}]

    def audio(self, stages: Sequence[Stage], seconds: float | None = None) -> Floats:
        """The recording (channel, sample); live, it follows `stages` for at most `seconds`."""
        if self.recording is not None:
            return read_recording(self.recording, self.rig)
        beside = self._files.out or Path(self._command)
        stem = f"{beside.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
        self.recording = free_names(beside.with_name(stem), [".wav", ".poses.csv"])[0]
        audio, self.began = record_live(self.rig, stages, self.recording, seconds)
        return audio

    def conclude(self, solve: Callable[[], Outcome]) -> Outcome:
        """Write what `solve` finds. If it refuses, write only the reports, and raise."""
        out, after = self._files.out, self.rig
        try:
            outcome = solve()
            if out is not None:
                text, after = calibrated(self._text, outcome)
        except Unsettled as refusal:
            self._write_reports(self._report(refusal.outcome, self.rig, None))
            raise
        if out is not None:
            self._write(out, text.encode())
        report = self._report(outcome, after, out)
        self._write_reports(report)
        for doubt in outcome.doubts:
            _log.warning("Warning: %s", doubt)
        if not self._files.json:
            sys.stdout.write(as_text(report))
        if written := [str(path) for path in (out, *self._reports) if path is not None]:
            _log.info("Wrote %s.", ", ".join(written))
        return outcome

    def _report(self, outcome: Outcome, after: Rig, out: Path | None) -> Report:
        return Report(self._command, outcome, self.rig, after, self.recording, out)

    def _write_reports(self, report: Report) -> None:
        for path, render in zip(self._reports, (as_html, as_json), strict=False):
            self._write(path, render(report).encode(errors="replace"))
        if self._files.json:
            sys.stdout.write(as_json(report))

    def _report_paths(self) -> list[Path]:
        out, report = self._files.out, self._files.report
        if report is not None:
            if report.suffix.lower() != ".html":
                raise InputError(f"{report}: the report is a page. Give a name that ends in .html.")
            return [report, report.with_suffix(".json")]
        if out is None:
            return []
        check_output(out, self._files.force, self._inputs)
        return free_names(out.with_name(f"{out.stem}-report"), [".html", ".json"])

    def _write(self, path: Path, content: bytes) -> None:
        with saving(path, self._files.force, self._inputs) as partial:
            partial.write_bytes(content)
