"""A picture of the room: the likelihood map, the arrays, and each estimate beside its truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hearwhere.edge.conventions import Floats
from hearwhere.edge.fusion.floor_map import plan_extent
from hearwhere.edge.fusion.sources import Source
from hearwhere.edge.rig.model import Rig

_SIGMAS_95 = 2.448


@dataclass(frozen=True)
class Talker:
    """Where someone was, and what was reported."""

    truth: tuple[float, float]
    estimate: Source | None


def save_room_picture(
    path: Path, kind: str, rig: Rig, likelihood: Floats, talkers: list[Talker]
) -> None:
    """`kind` is the format, and `likelihood` a `floor_map`."""
    figure = Figure((7, 5.4), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(likelihood, origin="lower", extent=plan_extent(rig), cmap="magma")
    figure.colorbar(image, shrink=0.8, label="likelihood, relative")
    axes.plot(
        *rig.mics[:, :2].T, "s", color="deepskyblue", ms=4, clip_on=False, label="microphones"
    )
    truths = np.array([talker.truth for talker in talkers]).T
    axes.plot(*truths, "o", ms=16, mfc="none", mec="limegreen", mew=2, label="truth")
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 64)).view(float).reshape(-1, 2).T
    label = "estimate, with its 95% ellipse"
    for source in (talker.estimate for talker in talkers):
        if source is not None and source.position and source.covariance:
            centre = np.array(source.position[:2])[:, None]
            ellipse = centre + _SIGMAS_95 * np.linalg.cholesky(source.covariance) @ circle
            axes.plot(*centre, "+", color="royalblue", ms=10, mew=2, label=label)
            axes.plot(*ellipse, color="royalblue", lw=1)
            label = ""
    axes.set(xlabel="x, m", ylabel="y, m")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, format=kind, dpi=120)
