"""Telling which frequency bands the echo of the robot's own loudspeaker fills."""

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Bools, Complexes, Floats, Records
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.frontend.playback_delay import PlaybackDelay
from hearwhere.edge.jit import kernel

_FRAME, _BANDS, _BINS_A_BAND = 128, 16, 4
ECHO_BAND_HZ = _BINS_A_BAND * RATE_HZ / _FRAME
_ECHO_DECAY = 0.35  # of power each step: 60 dB in 0.8 s
_PLAYING = 1e-4  # power in a band: about -57 dB of full scale
_OVER_FLOOR, _FLOOR_RISE = 6.0, 1.05  # a channel's own hiss is not playback
_MARGIN = 4.0  # how far over the expected echo a talker must be
_RISE, _FALL = 1.15, 0.95  # so that the coupling settles at its upper quartile
_UNTRAINED_STEPS = 8
_IDLE_STEPS = 24  # of digital silence, after which its echo has died and nothing need be done
_NO_BANDS = np.zeros(_BANDS, np.bool_)

_BAND = np.dtype(
    [
        ("floor", "f8"),
        ("echo", "f8"),
        ("coupling", "f8"),
        ("trained", "i8"),
        ("young", "?"),
        ("own", "?"),  # whether the loudspeaker fills it in this step
    ],
    align=True,
)


class EchoEstimator:
    """Learns how loud playback comes back at one subarray, band by band."""

    def __init__(self) -> None:
        self._stft = Stft(2, _FRAME, _FRAME)
        self._bands = np.zeros(_BANDS, _BAND)
        self._bands["floor"], self._own = np.inf, self._bands["own"]
        self._signals = np.zeros((2, STEP_SAMPLES), np.float32)
        self._delay = PlaybackDelay()
        self._steps, self._idle_steps = 0, _IDLE_STEPS

    def update(self, playback: Floats, mics: Floats) -> Bools | None:
        """The bands that the echo fills in a step, or None if the loudspeaker cannot be heard."""
        sounding = _mix(playback, mics, self._bands, self._signals)
        self._idle_steps = 0 if sounding else self._idle_steps + 1
        delay, echoing = self._delay, False
        if self._idle_steps < _IDLE_STEPS:
            self._steps += 1
            signals = self._signals[:, : mics.shape[1]]
            aligned = delay.align(signals, _plays(signals[0], self._bands))
            echoing = _learn(self._stft(aligned), self._steps, not delay.muted, self._bands)
        if echoing and not delay.muted:
            return self._own
        # Its sound may start with no warning if it is muted, or if the channel is the later.
        unannounced = delay.lag is not None and (echoing or delay.lag < -_FRAME)
        return _NO_BANDS if unannounced else None


@kernel
def _mix(playback: Floats, mics: Floats, bands: Records, signals: Floats) -> bool:
    """Fill `signals` with all that is played, and one microphone; whether anything is played."""
    signals[0], sounding = 0, False
    for channel in playback:
        for n in range(channel.size):
            signals[0, n] += channel[n]
            sounding |= channel[n] != 0
    for n in range(mics.shape[1]):
        signals[1, n] = mics[0, n]
    for band in bands:
        band.floor = band.floor if sounding else 0.0
    return sounding


@kernel
def _plays(signal: Floats, bands: Records) -> bool:
    """Whether a step of playback holds more than the channel's own hiss."""
    floor = 0.0
    for band in bands:
        floor += min(band.floor, _PLAYING)
    return bool(signal.var() * _FRAME > max(_PLAYING, _OVER_FLOOR * floor / _BANDS))


@kernel
def _power(spectra: Complexes, band: int) -> float:
    total = 0.0
    for frame in spectra:
        for k in range(max(band * _BINS_A_BAND, 2), (band + 1) * _BINS_A_BAND):  # DC is not sound
            total += frame[k].real ** 2 + frame[k].imag ** 2
    return total / (len(spectra) * _BINS_A_BAND)


@kernel
def _learn(spectra: Complexes, steps: int, audible: bool, bands: Records) -> bool:
    loudest = 0.0
    for index in range(_BANDS):
        band, played, heard = bands[index], _power(spectra[0], index), _power(spectra[1], index)
        band.floor = min(played, max(band.floor, 1e-9) * _FLOOR_RISE)
        if steps > _UNTRAINED_STEPS:  # until then, the floor may be the playback itself
            played *= played > _OVER_FLOOR * band.floor
        band.echo = max(played, band.echo * _ECHO_DECAY * (band.echo > 0.01 * _PLAYING))
        band.young, ratio = band.trained < _UNTRAINED_STEPS, heard / (band.echo + 1e-20)
        if audible and played > max(_PLAYING, 0.5 * band.echo):
            tracked = band.coupling * (_RISE if ratio > band.coupling else _FALL)
            band.coupling = max(band.coupling, ratio) if band.young else tracked
            band.trained += 1
        band.own, loudest = heard < _MARGIN * band.coupling * band.echo, max(loudest, band.echo)
    for band in bands:
        band.own |= band.young and loudest > _PLAYING
    return loudest > 0
