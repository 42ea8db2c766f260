"""Silent, duplicated and clipped microphones, in a short recording of the room."""

from collections.abc import Iterator

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.setup.finding import Finding

_SILENT_DB = 25  # under the second loudest; boards differ too much for a fixed level
# No two real microphones are this alike: each has noise of its own.
_COPY_CORRELATION = 1 - 1e-6
_CLIPPED_SHARE = 0.01


def check_channels(name: str, frames: Floats, channels: list[int], cure: str) -> Iterator[Finding]:
    """`frames` is (sample, channel); `cure` is what this board needs to give raw microphones."""
    samples, numbers = frames[:, channels].T.astype(np.float64), np.array(channels)
    changes = np.diff(samples)  # without offsets, and without the rumble that all microphones share
    levels_db = 10 * np.log10(changes.var(axis=1) + 1e-30)
    typical_db = np.sort(levels_db)[-1 if len(channels) < 3 else -2]
    silent = ~changes.any(axis=1) | (levels_db < typical_db - _SILENT_DB)
    faults = []
    if silent.any():
        remedy = "Check the wiring, the rig's channels, and the capture volumes in alsamixer."
        faults.append((f"channels {numbers[silent].tolist()} are silent.", f"{remedy} {cure}"))
    if (~silent).sum() > 1:
        alike = np.abs(np.nan_to_num(np.corrcoef(changes[~silent]))) > _COPY_CORRELATION
        groups = sorted({tuple(numbers[~silent][row].tolist()) for row in alike if row.sum() > 1})
        for group in groups:
            remedy = "Use the card's own name from `edge-localize devices`, and its raw channels."
            faults.append((f"channels {list(group)} are copies of each other.", f"{remedy} {cure}"))
    clipped = ~silent & ((np.abs(samples) > 0.99).mean(axis=1) > _CLIPPED_SHARE)
    if clipped.any():
        remedy = "Lower the capture volume in alsamixer, and check the rig's format."
        faults.append((f"channels {numbers[clipped].tolist()} are clipping.", remedy))
    for detail, remedy in faults:
        yield Finding("fail", "channels", name, detail, remedy.strip())
    if not faults:
        levels = 10 * np.log10(samples.var(axis=1))
        span = f"{levels.min():.0f} to {levels.max():.0f} dBFS"
        yield Finding("ok", "channels", name, f"{len(channels)} distinct microphones, at {span}.")
