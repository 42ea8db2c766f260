"""Whether the playback channel really comes out of a loudspeaker, and how much later.

GCC-PHAT (Knapp and Carter, 1976) of the channel with a microphone shows both. Distortion and
people who talk at the same time only lower its peak.
"""

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats

_WINDOW = 8 * STEP_SAMPLES
_LATEST, _EARLIEST = round(0.3 * RATE_HZ), round(0.2 * RATE_HZ)  # the sound, against the channel
_TAPER = np.minimum(8 * np.hanning(_WINDOW), 1).astype(np.float32)
_CHECK_STEPS = 4  # of playback, between two checks
_PEAK = 8.0  # over the correlation's RMS, which chance does not reach
_SAME_LAG = 32  # samples
_MUTED_CHECKS = 3


class PlaybackDelay:
    """`lag` is in samples, and None until the loudspeaker has been heard."""

    def __init__(self) -> None:
        self.lag: int | None = None
        self._last_lag: int | None = None
        self._recent = np.zeros((2, _WINDOW), np.float32)
        self._steps = self._failures = 0

    @property
    def muted(self) -> bool:
        """Whether the microphone has not heard the latest playback."""
        return self._failures >= _MUTED_CHECKS

    def align(self, signals: Floats, playing: bool) -> Floats:
        """Take a step of (playback, microphone), and delay the playback to match its sound."""
        count, recent = signals.shape[1], self._recent
        recent[:, :-count], recent[:, -count:] = recent[:, count:], signals
        self._steps += playing
        if playing and self._steps % _CHECK_STEPS == 0:
            self._check()
        end = _WINDOW - max(self.lag or 0, 0)
        return np.array([recent[0, end - count : end], signals[1]])

    def _check(self) -> None:
        played, heard = np.fft.rfft(self._recent * _TAPER, 2 * _WINDOW)
        cross = heard * played.conj()
        correlation = np.fft.irfft(cross / (np.abs(cross) + np.float32(1e-30)))
        lags = np.abs(np.concatenate([correlation[-_EARLIEST:], correlation[:_LATEST]]))
        top = int(lags.argmax())
        lag, before = top - _EARLIEST, self._last_lag
        if lags[top] <= _PEAK * correlation.std():
            self._failures += 1
            return
        self._last_lag = lag
        # Two voices can agree for a moment, but not twice at one lag.
        if before is not None and abs(lag - before) <= _SAME_LAG:
            self.lag, self._failures = lag, 0
