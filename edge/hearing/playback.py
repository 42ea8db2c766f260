"""Dropping the votes that the robot's own loudspeaker explains."""

import numpy as np

from hearwhere.edge.conventions import Bools, Floats
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.methods.base import Votes

_FRAME, _BANDS, _BINS_A_BAND = 128, 16, 4
_ECHO_DECAY = 0.35  # of power each step: 60 dB in 0.8 s
_PLAYING = 1e-4  # power in a band: -70 dB of full scale
_MARGIN = 4.0  # how far over the expected echo a talker must be
_RISE, _FALL = 1.15, 0.95  # so that the coupling settles at its upper quartile
_UNTRAINED_STEPS = 8


class PlaybackGate:
    """Learns how loud playback comes back in each band, so that people can talk over it."""

    def __init__(self) -> None:
        self._stft = Stft(2, _FRAME, _FRAME)
        self._echo = np.zeros(_BANDS)
        self._coupling = np.zeros(_BANDS)
        self._trained = np.zeros(_BANDS, int)

    def __call__(self, playback: Floats, mic: Floats, votes: Votes) -> Votes:
        """`votes` without the rows that are the robot's own, given a step of each signal."""
        if not (playback.any() or self._echo.any()):
            return votes
        own = self._own_bands(playback, mic)
        if votes.bands is None:
            keep = np.full(len(votes.scores), not own.any())
        else:
            keep = ~own[np.minimum(votes.bands // _BINS_A_BAND, _BANDS - 1)]
        return votes.only(np.flatnonzero(keep))

    def _own_bands(self, playback: Floats, mic: Floats) -> Bools:
        spectra = self._stft(np.stack([playback, mic]))[..., : _BANDS * _BINS_A_BAND]
        power = (np.abs(spectra) ** 2).mean(axis=1)
        power[:, :2] = 0  # a DC offset is not sound
        played, heard = power.reshape(2, _BANDS, -1).mean(axis=2)
        self._echo = np.maximum(played, self._echo * _ECHO_DECAY) * (self._echo + played > 1e-12)
        sounding = played > np.maximum(_PLAYING, 0.5 * self._echo)
        ratio = heard / (self._echo + 1e-20)
        young = self._trained < _UNTRAINED_STEPS
        tracked = self._coupling * np.where(ratio > self._coupling, _RISE, _FALL)
        learnt = np.where(young, np.maximum(self._coupling, ratio), tracked)
        self._coupling = np.where(sounding, learnt, self._coupling)
        self._trained += sounding
        audible = self._echo > 0.01 * _PLAYING
        unknown = young & (self._echo.max() > _PLAYING)
        return np.asarray(unknown | (audible & (heard < _MARGIN * self._coupling * self._echo)))
