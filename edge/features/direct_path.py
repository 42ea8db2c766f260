"""The front end of `direct-path` for one compact array: samples in, the network's input out."""

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats, Ints
from hearwhere.edge.features import background, cues, fading, short_fft, whitening
from hearwhere.edge.features.grid import Grid
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.jit import kernel

# Frames of 8 ms catch an onset, and each glottal pulse, before the floor's echo arrives.
FRAME = 128
HOP = BINS = FRAME // 2
FRAMES = STEP_SAMPLES // HOP
FREQUENCIES_HZ = np.arange(BINS) * RATE_HZ / FRAME
STEERED_BINS = 96
# The network takes FOLD frames as one position, so two planes give it eight facts about each bin.
FOLD = 4
INPUT_SHAPE = (1, len(cues.CUES) + 2, FRAMES, BINS)
SETTINGS = {"rate_hz": RATE_HZ, "frame": FRAME, "hop": HOP}

_ADAPT_STEPS = 16  # a share of the bins is brought up to date each step
_FLOOR_SETTLES_STEPS = 32
BRIEF_STEPS = 5  # in a clip no longer than this, a vowel is as steady as a fan
_TWIDDLES = short_fft.twiddles(FRAME)


class DirectPathFeatures:
    """Each call overwrites `inputs`, `normalized` and `loudness`."""

    def __init__(
        self,
        mics: Floats,
        grid: Grid,
        speed_of_sound: float,
        keep_steady: bool = False,
        points: Floats | None = None,
    ) -> None:
        self.wavenumbers = 2 * np.pi * FREQUENCIES_HZ / speed_of_sound
        self.whitener = whitening.Whitener(mics, self.wavenumbers, grid.leads_m(mics, points))
        self.stft = np.zeros((2, len(mics), FRAMES, BINS), np.float32)
        self.normalized = np.zeros_like(self.stft)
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
        self._framer = Stft(len(mics), FRAME, HOP)
        self._past = np.empty((3, BINS), np.float32)
        self._last_normalized = np.zeros((2, len(mics), BINS), np.float32)
        self.forget(keep_steady)

    def forget(self, keep_steady: bool) -> None:
        """Start anew, with no background. With `keep_steady`, none is ever learnt."""
        self.background = learnt = background.Background(self.stft.shape[1], self.wavenumbers)
        self._noise = learnt.covariance, learnt.mean_power, learnt.floor
        self.brief, self._learning, self._steps = False, not keep_steady, 0
        self._floor_age[:] = -1.0 if keep_steady else 0.0
        self.rewind()

    def restart(self) -> None:
        """The next samples do not follow the last ones."""
        self._framer.restart()
        self._past[:] = -1
        self._last_normalized[:] = 0
        self.still_steps = 0  # in a row, with nothing but the background
        self._history = fading.no_history()

    def rewind(self) -> None:
        """Go back to the start of a clip that has been studied, to hear it with that knowledge."""
        if self._learning and 0 < self.background.steps[0] <= BRIEF_STEPS:
            self.background.keep_only_hiss()
            self.brief, self._learning, self._floor_age[:] = True, False, -0.5
        whitening.adapt(*self._noise, *self.whitener.state, 0, 1)
        self.restart()

    def study(self, samples: Floats) -> None:
        """Take a step's samples (mic, sample), and learn the background from them."""
        split = self.stft, self._power, self._magnitude
        bare = _study(self._framer.frames(samples), *split, self._learning, *self.background.state)
        self.still_steps = self.still_steps + 1 if bare else 0
        if self._learning and self._steps < _FLOOR_SETTLES_STEPS:
            self._steps = int(self.background.steps[0])
            self._floor_age[:] = self._steps / _FLOOR_SETTLES_STEPS

    def is_fading(self) -> bool:
        """Whether sound only dies away in the step that was last studied. Ask for every step."""
        return fading.is_fading(self._power, self.background.floor, self._history)

    def adapt(self) -> None:
        """Bring a share of the whitener's bins up to date."""
        if self._learning:
            turn = self.background.steps[0] % _ADAPT_STEPS
            whitening.adapt(*self._noise, *self.whitener.state, int(turn), _ADAPT_STEPS)

    def describe(self) -> Floats:
        """The network's input for the step that was last studied."""
        self.adapt()
        split, history = (
            (self.stft, self._power, self._magnitude),
            (self._past, self._last_normalized),
        )
        learnt = self.whitener.matrices, self.background.floor
        _describe(*split, *learnt, *history, self.normalized, self.loudness, self._cues)
        return self.inputs

    def __call__(self, samples: Floats) -> Floats:
        """`study`, then `describe`."""
        self.study(samples)
        return self.describe()


@kernel
def _study(
    frames: Floats,
    stft: Floats,
    power: Floats,
    magnitude: Floats,
    learning: bool,
    steps: Ints,
    minima: Floats,
    floor: Floats,
    at_floor: Floats,
    mean_power: Floats,
    covariance: Floats,
) -> bool:
    short_fft.real_fft(frames, _TWIDDLES, stft)
    cues.mean_levels(stft, power, magnitude)
    if learning:
        background.learn(stft, power, steps, minima, floor, at_floor, mean_power, covariance)
    return background.is_bare(power, floor)


@kernel
def _describe(
    stft: Floats,
    power: Floats,
    magnitude: Floats,
    matrices: Floats,
    floor: Floats,
    past: Floats,
    last_normalized: Floats,
    normalized: Floats,
    loudness: Floats,
    out: Floats,
) -> None:
    whitening.whiten(matrices, stft, normalized)
    cues.normalize(normalized, loudness)
    cues.level_cues(loudness, power, magnitude, floor, past, out)
    cues.likeness_cues(normalized, last_normalized, out)
