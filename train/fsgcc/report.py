"""The tables and plots of the CNN FS-GCC paper's experiment, and whether its claims hold."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import astuple, fields
from pathlib import Path

from matplotlib.figure import Figure

from hearwhere.edge.output_files import vacated
from hearwhere.train.fsgcc.measures import Measures
from hearwhere.train.fsgcc.reproduce import BASELINES, FLOAT_NETWORK, NETWORK, Results, Size

_TITLES = ("anomalies, %", "peak SNR, dB", "MAE, samples", "SDAE, samples")
_GCC, _SVD, _WSVD = BASELINES

Point = dict[str, Measures]  # by method, for one room, SNR and T60


def _beats(point: Point, name: str, rivals: Iterable[str], field: str, sign: int = 1) -> bool:
    own = sign * getattr(point[name], field)
    return all(own < sign * getattr(point[rival], field) for rival in rivals)


# The paper prints curves and no numbers, so what it says of them is what can be checked.
_CLAIMS: dict[str, Callable[[Point], bool]] = {
    "The network has the fewest anomalies": lambda p: _beats(
        p, NETWORK, BASELINES, "anomalies_percent"
    ),
    "WSVD has fewer anomalies than SVD and GCC": lambda p: _beats(
        p, _WSVD, (_SVD, _GCC), "anomalies_percent"
    ),
    "The network has the highest peak SNR": lambda p: _beats(
        p, NETWORK, BASELINES, "peak_snr_db", -1
    ),
    "GCC has the lowest peak SNR": lambda p: _beats(p, _GCC, (_SVD, _WSVD, NETWORK), "peak_snr_db"),
    "GCC has the lowest MAE": lambda p: _beats(p, _GCC, (_SVD, _WSVD, NETWORK), "mae_samples"),
    "GCC has the lowest SDAE": lambda p: _beats(p, _GCC, (_SVD, _WSVD, NETWORK), "sdae_samples"),
    "(Our aim) the network has at most half of GCC's anomalies": lambda p: (
        p[NETWORK].anomalies_percent <= p[_GCC].anomalies_percent / 2
    ),
    "(Our aim) INT8 has at most 5% more anomalies than float": lambda p: (
        p[NETWORK].anomalies_percent <= 1.05 * p[FLOAT_NETWORK].anomalies_percent
    ),
}


def write_report(folder: Path, results: Results) -> str:
    """Write results.csv, results.md and a plot for each room and SNR. Returns the Markdown."""
    folder.mkdir(parents=True, exist_ok=True)
    with vacated(folder / "results.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["room_m", "snr_db", "t60_s", "method", *(f.name for f in fields(Measures))]
        )
        for (size, *rest), measures in results.items():
            writer.writerow([_name(size), *rest, *(round(v, 3) for v in astuple(measures))])
    sizes, snrs_db, rt60s_s, names = (list(dict.fromkeys(k)) for k in zip(*results, strict=True))
    sections = ["## Claims\n\n" + claims_table(results)]
    for number, size in enumerate(sizes, start=3):
        for snr_db in snrs_db:
            title = f"Figure {number}: {_name(size)} m, SNR {snr_db:g} dB"
            lines = {name: [results[size, snr_db, t, name] for t in rt60s_s] for name in names}
            _plot(title, rt60s_s, lines).savefig(
                vacated(folder / f"figure{number}_{snr_db:g}dB.png"), dpi=75
            )
            rows = [
                [name, *(" / ".join(f"{v:.1f}" for v in astuple(m)) for m in line)]
                for name, line in lines.items()
            ]
            table = markdown(["T60, s", *(f"{t:g}" for t in rt60s_s)], rows)
            sections.append(f"## {title}\n\nEach cell: {' / '.join(_TITLES)}.\n\n{table}")
    text = "\n".join(sections)
    vacated(folder / "results.md").write_text(text, encoding="utf-8")
    return text


def claims_table(results: Results) -> str:
    """At how many of each SNR's points, one for each room and T60, each claim holds."""
    points: dict[float, dict[tuple[Size, float], Point]] = {}
    for (size, snr_db, rt60_s, name), measures in results.items():
        points.setdefault(snr_db, {}).setdefault((size, rt60_s), {})[name] = measures
    rows = [
        [claim, *(f"{sum(map(holds, own.values()))} of {len(own)}" for own in points.values())]
        for claim, holds in _CLAIMS.items()
    ]
    return markdown(["rooms and T60s where it holds", *(f"{snr:g} dB" for snr in points)], rows)


def markdown(header: list[str], rows: list[list[str]]) -> str:
    """A table."""
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _plot(title: str, rt60s_s: list[float], lines: dict[str, list[Measures]]) -> Figure:
    figure = Figure((11, 3.3), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, len(_TITLES))):
        for (name, line), marker in zip(lines.items(), "s^vo.D", strict=False):
            if name != FLOAT_NETWORK:  # it lies under the INT8 line
                axes.plot(rt60s_s, [astuple(m)[column] for m in line], marker=marker, label=name)
        axes.set(xlabel="T60, s", ylabel=_TITLES[column], ylim=(0, None), xticks=rt60s_s)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(lines))
    figure.suptitle(title)
    return figure


def _name(size: Size) -> str:
    return " x ".join(f"{side:g}" for side in size)
