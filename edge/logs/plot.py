"""A log as a picture: the sources' paths on the floor, and their azimuths over time."""

import time
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MultipleLocator

from hearwhere.edge.conventions import STEP_S, Floats
from hearwhere.edge.logs.dots import TRACK, WHEN, Dots, X, Y
from hearwhere.edge.logs.reading import Excerpt, printable
from hearwhere.edge.logs.sketch import LISTED, NAMED, Sketch
from hearwhere.edge.output_files import picture_format
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.rig.model import Rig

# Names are text, whatever dollars and backslashes they hold.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "axes.formatter.useoffset": False}
_COLOURS = [f"C{n}" for n in range(NAMED)]
_JOINED_S = 0.5  # a path is broken at a longer pause
_LEAST_SPAN_DEG, _LEAST_SPAN_M = 40.0, 2.0
_MANY = 5000  # dots, which are then small, and pixels even in SVG and PDF
_SPEAKER: Any = {"color": "#ffe9a0", "marker": "o", "ms": 10, "ls": "none", "zorder": 1}
_NO_VOICE: Any = {"color": "k", "marker": "x", "ms": 4, "mew": 0.5, "ls": "none"}


def plot_log(log: Excerpt, out: Path | None, rig_file: Path | None, force: bool) -> Path:
    """Save the picture, by default in the current folder under the log's name, and say where."""
    path = out or Path(Path(log.name).name.removesuffix(".jsonl").removesuffix(".log") + ".png")
    kind = picture_format(path)
    rig = None if rig_file is None else load_rig(rig_file)
    with (
        log.saving(path, force, rig_file) as file,
        matplotlib.rc_context(_STYLE),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        draw(Sketch.of(log), Path(log.name).name, rig).savefig(file, format=kind, dpi=120)
    return path


def draw(sketch: Sketch, title: str, rig: Rig | None = None) -> Figure:
    """A plan for each frame that has positions, and then the azimuths."""
    frames = {*sketch.places, *([True] if sketch.rig_path else [])} or ({False} if rig else set())
    figure = Figure((8 + 4.5 * len(frames), 5.4), layout="constrained")
    widths = [1] * len(frames) + [1.5]
    cells = figure.add_gridspec(2, len(widths), width_ratios=widths, height_ratios=(4, 1))
    for column, posed in enumerate(sorted(frames)):
        _draw_plan(figure.add_subplot(cells[:, column]), sketch, posed, rig)
    with_levels = bool(sketch.levels) and not (sketch.active.merged or sketch.only_clips)
    timeline = figure.add_subplot(cells[0 if with_levels else slice(None), -1])
    _draw_azimuths(timeline, sketch)
    if with_levels:
        levels = figure.add_subplot(cells[1, -1], sharex=timeline, ylabel="level, dBFS")
        _draw_dots(levels, sketch.levels, _time_unit(sketch)[0])
        levels.grid(alpha=0.25)
    if sketch.clock:
        first, last = (time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(t)) for t in sketch.clock)
        title += f", {first} to {last} UTC"
    figure.suptitle(_label(title, 120))
    if keys := _legend(sketch):
        figure.legend(
            handles=keys, loc="outside lower center", ncols=3 + 2 * len(frames), frameon=False
        )
    return figure


def _draw_plan(axes: Axes, sketch: Sketch, posed: bool, rig: Rig | None) -> None:
    places = sketch.places[posed]
    if posed:
        path = sketch.rig_path
        rows = path.rows() if path.merged else _broken(path.rows())
        style = "." if path.merged else "-"
        axes.plot(rows[:, X], rows[:, Y], style, color="k", lw=1, ms=1, rasterized=path.merged)
        axes.plot(*rows[np.nanargmin(rows[:, WHEN]), :TRACK], "s", color="k", ms=5, zorder=3)
    elif rig is not None:
        _draw_rig(axes, rig)
    if places.merged:
        _draw_density(axes, places)
    else:
        _draw_dots(axes, places, joined=not sketch.only_clips)
    if places:
        middle = (places.rows()[:, :TRACK].min(axis=0) + places.rows()[:, :TRACK].max(axis=0)) / 2
        axes.update_datalim([middle - _LEAST_SPAN_M / 2, middle + _LEAST_SPAN_M / 2])
    frame = ", in the fixed frame" if posed else ", without poses" if sketch.rig_path else ""
    axes.set(title=f"Paths{frame}", xlabel="x, m", ylabel="y, m")
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(alpha=0.25)


def _draw_rig(axes: Axes, rig: Rig) -> None:
    if rig.area_x and rig.area_y:
        (west, east), (south, north) = rig.area_x, rig.area_y
        axes.add_patch(Rectangle((west, south), east - west, north - south, fill=False, ec="0.6"))
    axes.plot(*rig.mics[:, :2].T, "s", color="k", ms=3)
    for array in rig.arrays:
        name, centre = _label(array.name), tuple(array.centre[:2])
        axes.annotate(name, centre, (6, 6), textcoords="offset points").set_in_layout(False)


def _time_unit(sketch: Sketch) -> tuple[int, str]:
    start, end = sketch.span
    return (3600, "h") if end - start > 10_800 and not sketch.only_clips else (1, "s")


def _draw_azimuths(axes: Axes, sketch: Sketch) -> None:
    (start, end), (unit_s, unit) = sketch.span, _time_unit(sketch)
    if sketch.active.merged:
        _draw_density(axes, sketch.active, unit_s)
    else:
        _draw_dots(axes, sketch.held, unit_s, alpha=0.15, mew=0)
        _draw_dots(axes, sketch.mirrors, unit_s, alpha=0.5, mfc="none", mew=0.5)
        _draw_dots(axes, sketch.active, unit_s)
        for dots, style in ((sketch.speaker, _SPEAKER), (sketch.others, _NO_VOICE)):
            if dots:
                rows = dots.rows()
                axes.plot(rows[:, X] / unit_s, rows[:, Y], **style, rasterized=len(rows) > _MANY)
    low, high = axes.get_ylim() if sketch.active or sketch.held else (-180, 180)
    margin = max(_LEAST_SPAN_DEG - (high - low), 0) / 2
    axes.set_ylim(max(low - margin, -185), min(high + margin, 185))
    step_deg = next((step for step in (5, 10, 15, 30) if high - low < 10 * step), 45)
    axes.yaxis.set_major_locator(MultipleLocator(step_deg))
    axes.set(
        title="Azimuth", ylabel="degrees" + (", in the fixed frame" if sketch.rig_path else "")
    )
    axes.grid(alpha=0.25)
    if not (sketch.active or sketch.held):
        axes.text(0.5, 0.5, "Nothing was heard", ha="center", transform=axes.transAxes)
    if sketch.only_clips:
        axes.set(xlabel="clip", xlim=(start - 0.5, end + 0.5))
        if len(sketch.clips) <= LISTED:
            names = [_label(Path(name).name) for name in sketch.clips.values()]
            axes.set_xticks(list(sketch.clips), names, rotation=40, ha="right", size="small")
        return
    several, margin = len(sketch.runs) > 1, 0.01 * (end - start) + 0.05
    axes.set_xlim((start - margin) / unit_s, (end + margin) / unit_s)
    axes.set_xlabel(f"time with the runs end to end, {unit}" if several else f"t, {unit}")
    if several and len(sketch.runs) <= LISTED:
        begins = [begin / unit_s for begin in sketch.runs.values()]
        axes.vlines(begins, -185, 185, color="0.4", ls="--", lw=0.8)
        names = [f"run {run}" if len(begins) < 8 else str(run) for run in sketch.runs]
        axes.secondary_xaxis("top").set_xticks(begins, names, ha="left", size="small")


def _draw_density(axes: Axes, dots: Dots, x_unit: float = 1) -> None:
    """Hours of dots would cover each other."""
    counts, (west, south), (east, north) = dots.density()
    image = axes.imshow(
        np.ma.masked_equal(counts.T, 0) * STEP_S,
        norm=LogNorm(STEP_S, max(counts.max(), 10) * STEP_S),
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=(west / x_unit, east / x_unit, south, north),
    )
    axes.use_sticky_edges = False
    axes.autoscale()
    axes.figure.colorbar(image, shrink=0.7, label="seconds heard", format="%g").minorticks_off()


def _draw_dots(
    axes: Axes, dots: Dots, x_unit: float = 1, joined: bool = False, **style: Any
) -> None:
    rows = dots.rows()
    many = dots.merged or len(rows) > _MANY
    style |= {"marker": "o", "ms": 1.5 if many else 3 if len(rows) > 100 else 5, "rasterized": many}
    for index, colour in enumerate(_COLOURS):
        own = rows[rows[:, TRACK] % NAMED == index]
        if len(own):
            own = _broken(own) if joined else own
            line = "-" if joined else "none"
            axes.plot(own[:, X] / x_unit, own[:, Y], color=colour, ls=line, lw=0.7, **style)


def _broken(rows: Floats) -> Floats:
    """Track by track, with a row of NaN wherever a line should not go on."""
    rows = rows[np.argsort(rows[:, TRACK], kind="stable")]
    breaks = (np.diff(rows[:, TRACK]) != 0) | (np.diff(rows[:, WHEN]) > _JOINED_S)
    return np.insert(rows, np.flatnonzero(breaks) + 1, np.nan, axis=0)


def _legend(sketch: Sketch) -> list[Line2D]:
    def dot(label: str, colour: str = "0.3", **style: Any) -> Line2D:
        return Line2D([], [], label=label, color=colour, marker="o", ls="none", **style)

    keys, dotted = [], not sketch.active.merged
    if sketch.all_named and dotted:
        for (run, id_), track in sketch.names.items():
            where = f"run {run}, " if len(sketch.runs) > 1 else ""
            keys.append(dot(f"{where}source {id_}", _COLOURS[track]))
    if sketch.speaker and dotted:
        keys.append(Line2D([], [], label="the speaker", **_SPEAKER))
    if sketch.others and dotted:
        keys.append(Line2D([], [], label="not a voice", **_NO_VOICE))
    if sketch.held and dotted:
        keys.append(dot("held through a pause", alpha=0.2, mew=0))
    if sketch.mirrors and dotted:
        keys.append(dot("the other side of a line", mfc="none"))
    if sketch.rig_path:
        keys.append(Line2D([], [], label="the rig, from the square", color="k", lw=1))
    return keys


def _label(text: str, longest: int = 30) -> str:
    text = printable(text)
    return text if len(text) <= longest else "\N{HORIZONTAL ELLIPSIS}" + text[1 - longest :]
