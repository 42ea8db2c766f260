"""Telling which frequency bands the echo of the robot's own loudspeaker fills."""

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Bools, Complexes, Floats, Records
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.jit import kernel

_FRAME, _BANDS, _BINS_A_BAND = 128, 16, 4
ECHO_BAND_HZ = _BINS_A_BAND * RATE_HZ / _FRAME
_ECHO_DECAY = 0.35  # of power each step: 60 dB in 0.8 s
_PLAYING = 1e-4  # power in a band: about -57 dB of full scale
_OVER_FLOOR, _FLOOR_RISE = 6.0, 1.05  # a channel's own hiss is not playback
_MARGIN = 4.0  # how far over the expected echo a talker must be
_RISE, _FALL = 1.15, 0.95  # so that the coupling settles at its upper quartile
_UNTRAINED_STEPS = 8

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
        self._steps, self._echoing = 0, False

    def update(self, playback: Floats, mics: Floats) -> Bools | None:
        """The bands that the echo fills in a step of playback and microphones, if there is any."""
        if not (_mix(playback, mics, self._bands, self._signals) or self._echoing):
            return None
        self._steps += 1
        spectra = self._stft(np.ascontiguousarray(self._signals[:, : mics.shape[1]]))
        self._echoing = _learn(spectra, self._steps, self._bands)
        return self._own if self._echoing else None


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
def _power(spectra: Complexes, band: int) -> float:
    total = 0.0
    for frame in spectra:
        for k in range(max(band * _BINS_A_BAND, 2), (band + 1) * _BINS_A_BAND):  # DC is not sound
            total += frame[k].real ** 2 + frame[k].imag ** 2
    return total / (len(spectra) * _BINS_A_BAND)


@kernel
def _learn(spectra: Complexes, steps: int, bands: Records) -> bool:
    loudest = 0.0
    for index in range(_BANDS):
        band, played, heard = bands[index], _power(spectra[0], index), _power(spectra[1], index)
        band.floor = min(played, max(band.floor, 1e-9) * _FLOOR_RISE)
        if steps > _UNTRAINED_STEPS:  # until then, the floor may be the playback itself
            played *= played > _OVER_FLOOR * band.floor
        band.echo = max(played, band.echo * _ECHO_DECAY * (band.echo > 0.01 * _PLAYING))
        band.young, ratio = band.trained < _UNTRAINED_STEPS, heard / (band.echo + 1e-20)
        if played > max(_PLAYING, 0.5 * band.echo):
            tracked = band.coupling * (_RISE if ratio > band.coupling else _FALL)
            band.coupling = max(band.coupling, ratio) if band.young else tracked
            band.trained += 1
        band.own, loudest = heard < _MARGIN * band.coupling * band.echo, max(loudest, band.echo)
    for band in bands:
        band.own |= band.young and loudest > _PLAYING
    return loudest > 0
