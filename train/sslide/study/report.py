"""The study's tables and CDFs, with the paper's figures beside ours."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hearwhere.edge.methods.registry import DEFAULT_METHOD
from hearwhere.train.evaluation import paper_room
from hearwhere.train.sslide.study import mird
from hearwhere.train.sslide.study.jobs import (
    BASELINES,
    INPUT_VARIANTS,
    RANGE_PEAK,
    TEST,
    Results,
    Study,
)
from hearwhere.train.sslide.study.sets import (
    LONGER_RT60,
    MEASURED,
    NEW_SPEECH,
    WIDER_SPACING,
    DataSet,
)

# As printed in the paper: the simulated room's four RT60s, then MIRD's three.
PAPER_M = {
    "sslide": (0.24, 0.56, 0.77, 0.90, 0.23, 0.29, 0.39),
    "ablation": (0.54, 1.1, 1.8, 1.5, 0.35, 0.43, 0.59),
}
PAPER_DEG = {
    "srp-phat": (14, 21, 25, 25, 13, 16, 19),
    "music": (12, 22, 27, 29, 12, 17, 18),
    "sbl": (7.6, 13, 17, 16, 11, 16, 18),
    "phase-cnn": (10, 14, 16, 20, 4.6, 8.0, 9.8),
    "sslide": (3.0, 5.0, 6.7, 7.9, 4.3, 5.7, 8.1),
}
# Its table 3: the base case, the test, SSLIDE's metres and degrees, and the CNN's degrees.
PAPER_CHANGES = (
    (0, TEST, 0.77, 6.66, 15.6),
    (0, LONGER_RT60, 0.93, 7.85, 17.6),
    (0, WIDER_SPACING, 0.78, 6.67, 16.9),
    (1, TEST, 0.39, 8.06, 9.81),
    (1, NEW_SPEECH, 0.45, 12.0, 23.9),
)
NOT_RUN = "-"


class Report:
    """A cell whose job has not run holds a dash."""

    def __init__(self, study: Study, sets: list[DataSet], results: Results) -> None:
        self._study, self._results = study, results
        self._measured = [data for data in sets if MEASURED in data.others]
        self._line = "twin" if study.inputs.mird_folder is None else "mird"
        self._columns = [f"room-{rt60_s}" for rt60_s in paper_room.RT60S]
        self._columns += [f"{self._line}-{rt60_s}" for rt60_s in mird.RT60S]
        self._bases = ("room-0.6", f"{self._line}-0.61")

    def markdown(self) -> str:
        """All tables."""
        study, scale = self._study, self._study.inputs.scale
        line = {
            "twin": "`twin` is a simulation of MIRD's geometry, not the database itself.",
            "mird": "`mird` is the real database.",
        }[self._line]
        sections = {
            "Table 1: mean position error, m": self._positions(),
            "Table 2: mean direction error, degrees": self._directions(),
            "Table 3: generalization, split by frame": self._changes(),
            "What the inputs contribute: room-0.6, split by frame": self._inputs(),
            "Measured rooms, trained in simulation: one frame / a whole clip": self._rooms(),
        }
        return (
            f"# SSLIDE\n\nPreset `{study.preset}`: {study.recipe.epochs} epochs, {scale.positions} "
            f"positions, {scale.recordings} recordings for MIRD, and up to {scale.test_frames} "
            "test frames a cell (in tables 1 and 2, half as many for methods without training). "
            "INT8 models; one 16 ms frame unless a row says otherwise. Columns "
            f"give the set and its RT60 in seconds. {line} The paper's figures are in brackets.\n"
            + "".join(f"\n## {title}\n\n{body}" for title, body in sections.items() if body)
        )

    def plot(self, path: Path) -> None:
        """The paper's figure 3, with the split by position dashed. Marks are the paper's means."""
        figure = Figure((9, 6), layout="constrained")
        panels = figure.subplots(2, 2, sharey=True).ravel()
        line = "MIRD" if self._line == "mird" else "Simulated twin of MIRD"
        titles = ("Simulated room", line, "Trained in the room at 0.6 s", f"{line}, 0.61 s")
        curves: list[list[tuple[str, str, str, float]]] = [[], [], [], []]
        for index, (column, paper_m) in enumerate(
            zip(self._columns, PAPER_M["sslide"], strict=True)
        ):
            label = f"RT60 {column.partition('-')[2]} s"
            curves[index >= len(paper_room.RT60S)].append((column, TEST, label, paper_m))
        for base, test, paper_m, _, _ in PAPER_CHANGES:
            curves[2 + base].append((self._bases[base], test, _title(test), paper_m))
        for index, (axes, title, own) in enumerate(zip(panels, titles, curves, strict=True)):
            for colour, (column, test, label, paper_m) in enumerate(own):
                axes.plot(paper_m, 0, f"C{colour}^", clip_on=False, label=label)
                for by, style in (("frame", "-"), ("position", "--"))[: 2 if index < 2 else 1]:
                    errors = np.sort(self._values(f"{column}.{by}.sslide", "m", test))
                    axes.plot(errors, np.linspace(0, 1, len(errors)), f"C{colour}{style}", lw=1.2)
            axes.set(title=title, xlim=(0, 3), ylim=(0, 1), xlabel="position error, m")
            axes.grid(alpha=0.3)
            axes.legend(loc="lower right")
        figure.supylabel("share of frames")
        figure.suptitle("Solid: split by frame. Dashed: by position. Triangles: the paper's means.")
        figure.savefig(path, dpi=80)

    def _values(self, job: str, measure: str, test: str = TEST) -> list[float]:
        return self._results.get(job, {}).get(test, {}).get(measure, [])

    def _cell(self, job: str, measure: str, paper: float | None = None, test: str = TEST) -> str:
        values, digits = self._values(job, measure, test), 2 if measure.endswith("m") else 1
        ours = f"{np.mean(values):.{digits}f}" if values else NOT_RUN
        return ours if paper is None else f"{ours} ({paper:g})"

    def _row(
        self, title: str, ending: str, measure: str, paper: Sequence[float] | None = None
    ) -> list[str]:
        figures = itertools.zip_longest(self._columns, paper or ())
        return [title, *(self._cell(f"{name}.{ending}", measure, own) for name, own in figures)]

    def _positions(self) -> str:
        rows = [self._row(f"{n}, by frame", f"frame.{n}", "m", PAPER_M[n]) for n in PAPER_M]
        rows += [self._row(f"{n}, by position", f"position.{n}", "m") for n in PAPER_M]
        rows += [self._row("phase-cnn, by frame", "frame.phase-cnn", "m")]
        rows += [self._row(n, f"frame.{n}", "m") for n in ("srp-phat", DEFAULT_METHOD)]
        rows += [self._row("sslide, by position, whole clips", "position.sslide", "clip m")]
        return _table(["", *self._columns], rows)

    def _directions(self) -> str:
        networks = ("phase-cnn", "sslide")
        rows = [self._row(n, f"frame.{n}", "deg", PAPER_DEG.get(n)) for n in BASELINES]
        rows += [self._row(f"{n}, by frame", f"frame.{n}", "deg", PAPER_DEG[n]) for n in networks]
        rows += [self._row(f"{n}, by position", f"position.{n}", "deg") for n in networks]
        return _table(["", *self._columns], rows)

    def _changes(self) -> str:
        measures = (("sslide", "m"), ("sslide", "deg"), ("phase-cnn", "deg"))
        rows = [
            [self._bases[base], _title(test)]
            + [
                self._cell(f"{self._bases[base]}.frame.{name}", measure, figure, test)
                for (name, measure), figure in zip(measures, paper, strict=True)
            ]
            for base, test, *paper in PAPER_CHANGES
        ]
        return _table(["trained on", "tested on", "sslide m", "sslide °", "phase-cnn °"], rows)

    def _inputs(self) -> str:
        rows = [
            [name, *(self._cell(f"room-0.6.frame.{name}", measure) for measure in ("m", "deg"))]
            for name in (*INPUT_VARIANTS, "sslide")
        ]
        rows[-1][0] = "the preset's"
        found, chance = (self._cell(f"room-0.6.frame.{RANGE_PEAK}", m) for m in ("m", "chance m"))
        return (
            _table(["surfaces", "m", "°"], rows)
            + f"\nThe nearest path of equation 2 is {found} m from the true range on average, "
            f"and {chance} m from a range drawn at random.\n"
        )

    def _rooms(self) -> str:
        if not self._measured:
            return ""
        rows = []
        for ending in ("position.sslide", "position.phase-cnn", *(f"frame.{n}" for n in BASELINES)):
            rows.append([ending.partition(".")[2]])
            for data in self._measured:
                job, unit = f"{data.name}.{ending}", "m" if data.has_range else "deg"
                rows[-1].append(f"{self._cell(job, unit)} / {self._cell(job, f'clip {unit}')}")
        titles = [
            f"{d.name.partition('-')[2]} {'m' if d.has_range else '°'}" for d in self._measured
        ]
        return _table(["", *titles], rows)


def _title(test: str) -> str:
    return {TEST: "the same", LONGER_RT60: "RT60 0.7 s", WIDER_SPACING: "2.7 cm spacing"}.get(
        test, test
    )


def _table(titles: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (titles, ["---"] * len(titles), *rows))
