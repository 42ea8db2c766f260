"""The report as one page that needs no network and no script."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from hearwhere.calibration.report.document import HEADINGS, HEADLINES, Report, cells
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Array

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 720, 58, 16, 14, 44


@dataclass(frozen=True)
class _Chart:
    """Maps a rectangle of data to an SVG's pixels."""

    low: Floats
    high: Floats
    height: int
    labels: tuple[str, str]

    @classmethod
    def to_scale(cls, points: Floats, labels: tuple[str, str], most_height: int) -> "_Chart":
        """One that holds `points` (_, 2), with both axes on one scale."""
        sizes = np.ptp(points, axis=0) + 0.22 * np.ptp(points, axis=0).max()
        width = _WIDTH - _LEFT - _RIGHT
        height = float(np.clip(width * sizes[1] / sizes[0], 130, most_height))
        half = max(sizes[0] / width, sizes[1] / height) * np.array([width, height]) / 2
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        return cls(middle - half, middle + half, round(height) + _TOP + _BOTTOM, labels)

    def at(self, point: Any) -> list[float]:
        x, y = (np.asarray(point)[:2] - self.low) / (self.high - self.low)
        bottom = self.height - _BOTTOM
        return [
            round(_LEFT + x * (_WIDTH - _LEFT - _RIGHT), 1),
            round(bottom - y * (bottom - _TOP), 1),
        ]

    def ticks(self, axis: int) -> list[tuple[str, float]]:
        """Round values, and their pixels."""
        rough = (self.high - self.low)[axis] / ((_WIDTH, self.height)[axis] / 65)
        steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
        step = steps[np.argmax(steps >= rough)]
        values = step * np.arange(np.ceil(self.low[axis] / step), self.high[axis] / step)
        return [(f"{value + 0.0:g}", self.at([value, value])[axis]) for value in values]


def as_html(report: Report) -> str:
    """Everything that the user wrote is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    close_up = report.command == "spacing"
    return environment.get_template("report.html.jinja").render(
        report=report,
        outcome=report.outcome,
        headline=HEADLINES[report.outcome.verdict],
        headings=HEADINGS,
        rows=[cells(value) for value in report.outcome.values],
        frame=(_WIDTH, _LEFT, _WIDTH - _RIGHT, _TOP, _BOTTOM),
        plan=None if close_up else _plan(report),
        boards=_boards(report) if report.command in ("spacing", "channels") else [],
        residuals=_residuals(report),
        colours={array.name: index for index, array in enumerate(report.before.arrays)},
    )


def _plan(report: Report) -> dict[str, Any]:
    """Each array as a dot with a stroke along its own +x."""
    arrays, places = (*report.before.arrays, *report.after.arrays), report.outcome.places
    margin = arrays[0].centre + np.array([[0.2], [-0.2]])
    points = np.array([*(array.centre for array in arrays), *places, *margin])[:, :2]
    reach = 0.07 * max(np.ptp(points, axis=0).max(), 2)
    tips = [array.centre + reach * array.rig_from_array[:, 0] for array in arrays]
    chart = _Chart.to_scale(np.vstack([points, np.array(tips)[:, :2]]), ("x, m", "y, m"), 420)
    marks = [
        (a.name, chart.at(a.centre), chart.at(tip)) for a, tip in zip(arrays, tips, strict=True)
    ]
    half = len(marks) // 2
    sounds = [chart.at(place) for place in places]
    return {"chart": chart, "before": marks[:half], "after": marks[half:], "sounds": sounds}


def _boards(report: Report) -> list[dict[str, Any]]:
    """Each array's microphones with their channels, as seen from behind it and above."""

    def seen(array: Array) -> Floats:
        return np.asarray(array.local_mics[:, [1, 0]] * [-1e3, 1e3])

    boards = []
    for before, after in zip(report.before.arrays, report.after.arrays, strict=True):
        labels = ("to its right (-y), mm", "ahead (+x), mm")
        chart = _Chart.to_scale(
            np.vstack([seen(before), seen(after), [[0, 0], [1, 1]]]), labels, 260
        )
        first = report.before.devices[before.device].first_column
        dots = [
            list(zip((array.columns - first).tolist(), map(chart.at, seen(array)), strict=True))
            for array in (before, after)
        ]
        boards.append({"name": before.name, "chart": chart, "before": dots[0], "after": dots[1]})
    return boards


def _residuals(report: Report) -> dict[str, Any] | None:
    residuals, unit = report.outcome.residuals, report.outcome.residual_unit
    if not residuals:
        return None
    errors = np.array([residual.error for residual in residuals])
    top = max(2.5 * np.quantile(np.abs(errors), 0.8), 0.1)
    low, high = np.array([-190, -top if errors.min() < 0 else -0.05 * top]), np.array([190, top])
    chart = _Chart(
        low, high, 280, ("direction of the sound from the array, °", f"residual, {unit}")
    )
    shown = errors.clip(-0.96 * top, 0.96 * top)
    return {
        "chart": chart,
        "dots": [(r, chart.at([r.angle_deg, e])) for r, e in zip(residuals, shown, strict=True)],
        "median": f"{np.median(np.abs(errors)):.2f}{'' if unit == '°' else ' '}{unit}",
    }
