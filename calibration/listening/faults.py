"""Channels that are not a working microphone of their own, found by comparison with the rest."""

import numpy as np

from hearwhere.calibration.listening.arrivals import Arrivals, excerpt
from hearwhere.calibration.listening.claps import MS, powers
from hearwhere.edge.conventions import RATE_HZ, Bools, Floats

_HOP = 20 * MS
_DEAD_DB, _UNSTEADY_DB, _GATED_DB = -35.0, 4.0, -12.0
_COPY, _MIX, _MOST_MIXED = 1e-5, 10**-4.5, 10
_UNLIKE = 0.6


def _levels_db(sharp: Floats) -> tuple[Floats, Bools, Bools]:
    """Levels (channel, frame), and which frames are loud and which quiet."""
    levels = 10 * np.log10(powers(sharp, _HOP) + 1e-24)
    typical = np.sort(levels, axis=0)[len(levels) * 2 // 3]
    there = typical > -200
    if not there.any():
        return levels, ~there, ~there
    quiet, top = np.quantile(typical[there], [0.3, 1])
    return levels, typical >= max(top - 25, (quiet + top) / 2), there & (typical <= quiet)


def gains_db(sharp: Floats) -> tuple[Floats, Floats]:
    """How loud each channel is beside the median one, and the deviation of that."""
    levels, loud, _ = _levels_db(sharp)
    relative = levels[:, loud] - levels[:, loud].mean(axis=0)
    gains = relative.mean(axis=1)
    # Frames of one clap share its direction, and so its shadows.
    return gains - np.median(gains), np.hypot(relative.std(axis=1) / np.sqrt(loud.sum() / 6), 0.1)


def dead_or_copied(sharp: Floats) -> dict[int, int | None]:
    """Rows that are dead (None), or that copy an earlier row."""
    levels, loud, quiet = _levels_db(sharp)
    heard = np.median(levels[:, loud], axis=1)
    rise = heard - np.median(levels[:, quiet], axis=1)
    deaf = (rise < 2) & (np.median(rise[rise >= np.median(rise)]) > 10)
    dead = (heard < np.sort(heard)[len(heard) * 2 // 3] + _DEAD_DB) | (heard < -200) | deaf
    found: dict[int, int | None] = dict.fromkeys(np.flatnonzero(dead).tolist())
    alike = _correlations(sharp, loud) ** 2 > 1 - _COPY
    for first, second in np.argwhere(np.triu(alike, 1) & ~dead & ~dead[:, None]).tolist():
        found.setdefault(second, first)
    return found


def processed(sharp: Floats) -> dict[int, str]:
    """Among live, distinct channels: those that a beamformer, gain control or gate has been at."""
    found: dict[int, str] = {}
    if len(sharp) < 3:
        return found
    levels, loud, quiet = _levels_db(sharp)
    relative = levels - np.median(levels, axis=0)
    floors = np.median(relative[:, quiet], axis=1) - np.median(relative[:, loud], axis=1)
    unsteadiness = relative[:, loud].std(axis=1)
    for row in range(len(sharp)):
        if floors[row] < _GATED_DB:
            found[row] = "it is muted between sounds"
        elif unsteadiness[row] > max(_UNSTEADY_DB, 2 * np.median(unsteadiness)):
            found[row] = "its level does not follow the others'"
    if len(sharp) <= _MOST_MIXED:
        values, vectors = np.linalg.eigh(_correlations(sharp, loud))
        weights = vectors[:, 0] * np.sign(vectors[np.argmax(np.abs(vectors[:, 0])), 0])
        if values[0] < _MIX and np.sum(weights > 0.1) == 1:
            found.setdefault(int(np.argmax(weights)), "it is a mix of the others")
    return found


def _correlations(sharp: Floats, loud: Bools) -> Floats:
    frames = sharp[:, : len(loud) * _HOP].reshape(len(sharp), -1, _HOP)[:, loud][:, :500]
    # Differences stress the top octave, where even close microphones are far from alike.
    rows = np.diff(frames.astype(np.float64), 2).reshape(len(sharp), -1)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30
    return np.asarray(rows @ rows.T)


def strangers(claps: Arrivals) -> Bools:
    """(mic,) those that do not hear claps as the others do: late, filtered or somewhere else."""
    likeness = np.median(np.abs(claps.likeness), axis=0)
    return np.asarray((likeness < _UNLIKE) & (np.median(likeness) > 0.8))


def signs(likeness: Floats, believed: Floats) -> Floats:
    """(mic,) -1 where inverted, from `Arrivals.likeness`, and as near to `believed` as can be."""
    pattern = np.linalg.eigh(likeness.T @ likeness)[1][:, -1]
    found = np.where(pattern < 0, -1.0, 1.0)
    agreement = found @ believed + 0.5 * found[0] * believed[0]
    return found if agreement > 0 else -found


def clipping(audio: Floats) -> Bools:
    """(channel,) those whose loudest samples pile up at one level."""
    sizes = np.abs(audio)
    tops = sizes.max(axis=1, keepdims=True)
    at_top = sizes >= 0.999 * tops
    flat = (at_top[:, 1:] & at_top[:, :-1]).any(axis=1)  # a sound that is played again only peaks
    return np.asarray((at_top.sum(axis=1) >= 8) & flat & (tops[:, 0] > 0.02))


def clipped_shares(audio: Floats, claps: Arrivals) -> Floats:
    """(clap,) how much of the direct sound's energy is in samples that were cut off."""
    ceilings = np.where(clipping(audio), 0.999 * np.abs(audio).max(axis=1), np.inf)[:, None]
    shares = []
    for starts in ((claps.starts_s[:, None] + claps.lags_s) * RATE_HZ).astype(int):
        direct = np.vstack(
            [excerpt(row[None], at - MS, 3 * MS) for row, at in zip(audio, starts, strict=True)]
        )
        shares.append(np.sum(direct[np.abs(direct) >= ceilings] ** 2) / (np.sum(direct**2) + 1e-30))
    return np.array(shares)
