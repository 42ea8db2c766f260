"""An evaluation's table, its JSON and its plot."""

import math
from pathlib import Path

import numpy as np
import orjson
from matplotlib.figure import Figure

from hearwhere.edge.output_files import vacated
from hearwhere.train.evaluation.runner import Result

_ERRORS = {
    "azimuth_deg": "azimuth °",
    "position_m": "position m",
    "last_position_m": "at the end m",
}
_OTHERS = {"start_s": "start s", "extra_ids": "extra ids", "strayed_deg": "held, strayed °"}
_SHARES = {
    "missed": "missed",
    "ghost": "ghosts",
    "surplus": "too many",
    "slipped": "ids slip",
    "on_machine": "on machine",
    "on_machine_later": "after 10 s",
    "speaker_right": "speaker right",
    "speaker_wrong": "speaker no voice",
    "confidence": "confidence",
    "real": "real",
    "within_2_std": "within 2 std",
    "in_95_ellipse": "in 95% ellipse",
}


def table(results: list[Result]) -> str:
    """Markdown: each cell has the mean, and the worst recording in brackets."""
    summaries = [result.summary() for result in results]
    titles = {
        m: t for m, t in (_ERRORS | _OTHERS | _SHARES).items() if any(m in s for s in summaries)
    }
    rows = [["set", *titles.values()], ["---"] * (len(titles) + 1)]
    for result, summary in zip(results, summaries, strict=True):
        rows.append([result.name, *(_cell(measure, summary.get(measure)) for measure in titles)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def reliability(results: list[Result]) -> str:
    """Markdown: for each tenth of `confidence`, the share of such sources that were real."""
    stated, real = (
        np.array([value for result in results for value in result.values(measure)])
        for measure in ("confidence", "real")
    )
    tenths = np.minimum(stated // 0.1, 9)
    rows = ["| confidence | sources | mean | real |", "| --- | --- | --- | --- |"]
    for tenth in np.unique(tenths):
        own, span = tenths == tenth, f"{tenth / 10:.1f}-{(tenth + 1) / 10:.1f}"
        rows.append(f"| {span} | {own.sum()} | {stated[own].mean():.2f} | {real[own].mean():.2f} |")
    return "\n".join(rows) + "\n"


def write_report(folder: Path, results: list[Result]) -> None:
    """results.md, results.json, and errors.png with each set's distribution of errors."""
    folder.mkdir(parents=True, exist_ok=True)
    vacated(folder / "results.md").write_text(
        f"{table(results)}\n{reliability(results)}", encoding="utf-8"
    )
    summaries = {result.name: result.summary() for result in results}
    vacated(folder / "results.json").write_bytes(
        orjson.dumps(summaries, option=orjson.OPT_INDENT_2)
    )
    figure = Figure((11, 1.2 + 0.3 * len(results)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, measure in zip(panels, ("azimuth_deg", "position_m"), strict=True):
        for row, result in enumerate(results):
            if values := result.values(measure):
                spread = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
                axes.plot(spread[[0, 4]], [row, row], "C0-", spread[[1, 3]], [row, row], "C0-")
                axes.lines[-1].set_linewidth(6)
                axes.plot(spread[2], row, "w|", np.mean(values), row, "C1o", markersize=5)
        axes.set(xlabel=f"error, {_ERRORS[measure]}", xlim=(0, None))
        axes.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(results)), [r.name for r in results], parse_math=False)
    panels[0].set_ylim(len(results) - 0.5, -0.5)
    figure.suptitle("5-95% and 25-75% of errors; the dot is the mean")
    figure.savefig(vacated(folder / "errors.png"), dpi=110)


def _cell(measure: str, figures: dict[str, float] | None) -> str:
    if figures is None or math.isnan(figures["mean"]):
        return ""
    form = ".1%" if measure in _SHARES else ".3f" if measure.endswith("_m") else ".2f"
    return f"{figures['mean']:{form}} ({figures['worst']:{form}})"
