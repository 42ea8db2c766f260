"""pyroomacoustics.doa as a peer: its SRP and NormMUSIC on a rig with one array."""

import numpy as np
import pyroomacoustics

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.features.grid import Kind, direction_grid
from hearwhere.edge.rig.model import Rig

ALGORITHMS = ("SRP", "NormMUSIC")
SPEECH_BAND_HZ = (300.0, 4000.0)
_FRAME, _HOP = 512, 256


def line_front(rig: Rig) -> float | None:
    """The azimuth, in radians, that a line array faces; None for any other shape."""
    grid = direction_grid(rig.mics, rig.subarrays[0].facing)
    return float(np.arctan2(grid.axes[1, 1], grid.axes[1, 0])) if grid.kind == Kind.LINE else None


class Peer:
    """Searches level directions a degree apart: all round, or a line's front half."""

    def __init__(self, algorithm: str, rig: Rig, band_hz: tuple[float, float] = SPEECH_BAND_HZ):
        self._columns, self._band_hz = rig.columns, list(band_hz)
        front = line_front(rig)
        degrees = np.arange(360) if front is None else np.degrees(front) + np.arange(-90, 91)
        self._doa = pyroomacoustics.doa.algorithms[algorithm](
            rig.mics[:, :2].T, RATE_HZ, _FRAME, rig.speed_of_sound, azimuth=np.radians(degrees)
        )

    def azimuth_deg(self, audio: Floats) -> float:
        """The strongest direction in a recording (channel, sample)."""
        frames = np.lib.stride_tricks.sliding_window_view(audio[self._columns], _FRAME, axis=1)
        spectra = np.fft.rfft(frames[:, ::_HOP] * pyroomacoustics.hann(_FRAME))
        self._doa.locate_sources(spectra.transpose(0, 2, 1), freq_range=self._band_hz)
        return float(np.degrees(self._doa.grid.azimuth[self._doa.grid.values.argmax()]))
