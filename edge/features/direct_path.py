"""The front end of `direct-path` for one compact array: samples in, the network's input out."""

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats
from hearwhere.edge.features import cues
from hearwhere.edge.features.background import Background
from hearwhere.edge.features.grid import Grid
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.features.whitening import Whitener

# Frames of 8 ms catch an onset, and each glottal pulse, before the floor's echo arrives.
FRAME = 128
HOP = BINS = FRAME // 2
FRAMES = STEP_SAMPLES // HOP
FREQUENCIES_HZ = np.arange(BINS) * RATE_HZ / FRAME
STEERED_BINS = 96
# The network takes FOLD frames as one position, so two planes give it eight facts about each bin.
FOLD = 4
INPUT_SHAPE = (1, len(cues.CUES) + 2, FRAMES, BINS)
SETTINGS = {"cues": 1, "rate_hz": RATE_HZ, "frame": FRAME, "hop": HOP}

_ADAPT_STEPS = 16  # a share of the bins is brought up to date each step
_FLOOR_SETTLES_STEPS = 32


class FrontEnd:
    """Each call overwrites `inputs`, `units` and `loudness`."""

    def __init__(
        self,
        mics: Floats,
        grid: Grid,
        speed_of_sound: float,
        keep_steady: bool = False,
        points: Floats | None = None,
    ) -> None:
        self.wavenumbers = 2 * np.pi * FREQUENCIES_HZ / speed_of_sound
        self.whitener = Whitener(mics, self.wavenumbers, grid.leads_m(mics, points))
        self.parts = np.zeros((2, len(mics), FRAMES, BINS), np.float32)
        self.units = np.zeros_like(self.parts)
        self.loudness, self._power, self._magnitude = np.zeros((3, FRAMES, BINS), np.float32)
        self.inputs = np.zeros(INPUT_SHAPE, np.float32)
        self._cues = self.inputs[0, : len(cues.CUES)]
        facts, state = self.inputs[0, len(cues.CUES) :].reshape(2, -1, FOLD, BINS)
        facts[:, 0] = np.sqrt(FREQUENCIES_HZ / 2000) - 1
        facts[:, 1] = np.tanh(np.log(self.wavenumbers * grid.aperture_m / 4 + 1e-3) / 2)
        facts[:, 2] = np.tanh(np.log(len(mics) / 4))
        facts[:, 3] = (grid.kind > 1) - 0.5
        state[:, 1] = np.linspace(-1, 1, len(state))[:, None]
        self._floor_age = state[:, 0]
        self._stft = Stft(len(mics), FRAME, HOP)
        self._past = np.empty((3, BINS), np.float32)
        self._last_units = np.zeros((2, len(mics), BINS), np.float32)
        self.forget(keep_steady)

    def forget(self, keep_steady: bool) -> None:
        """Start anew, with no background. With `keep_steady`, none is ever learnt."""
        self._background = Background(self.parts.shape[1], BINS)
        self.at_floor = self._background.at_floor
        self._learning = not keep_steady
        self._floor_age[:] = -1.0 if keep_steady else 0.0
        self.whitener.adapt(self._background)
        self.restart()

    def restart(self) -> None:
        """The next samples do not follow the last ones."""
        self._stft.restart()
        self._past[:] = -1
        self._last_units[:] = 0

    def study(self, samples: Floats) -> None:
        """Only learn the background from a step."""
        cues.split_spectra(self._stft(samples), self.parts, self._power, self._magnitude)
        if self._learning:
            self._background.learn(self.parts, self._power)
            if self._background.steps <= _FLOOR_SETTLES_STEPS:
                self._floor_age[:] = self._background.steps / _FLOOR_SETTLES_STEPS

    def rewind(self) -> None:
        """Go back to the start of a clip that has been studied, to hear it with that knowledge."""
        self.whitener.adapt(self._background)
        self.restart()

    def background_from(self, leads_m: Floats) -> float:
        """The share of the background that is a plane wave with these leads (mic,)."""
        if self._background.steps < _ADAPT_STEPS:  # it may still be the first words heard
            return 0.0
        return self._background.share_from(self.wavenumbers, leads_m)

    def __call__(self, samples: Floats) -> Floats:
        """The network's input for a step's samples (mic, sample)."""
        self.study(samples)
        if self._learning:
            turn = self._background.steps % _ADAPT_STEPS
            self.whitener.adapt(self._background, turn, _ADAPT_STEPS)
        self.whitener(self.parts, self.units)
        cues.normalize(self.units, self.loudness)
        floor = self._background.floor
        cues.level_cues(self.loudness, self._power, self._magnitude, floor, self._past, self._cues)
        cues.likeness_cues(self.units, self._last_units, self._cues)
        return self.inputs
