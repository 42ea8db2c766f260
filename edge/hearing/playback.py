"""Dropping the votes that the robot's own loudspeaker explains."""

import numpy as np

from hearwhere.edge.conventions import Bools, Floats
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.methods.base import Votes

_FRAME, _BANDS, _BINS_A_BAND = 128, 16, 4
_ECHO_DECAY = 0.35  # of power each step: 60 dB in 0.8 s
_PLAYING = 1e-4  # power in a band: about -57 dB of full scale
_OVER_FLOOR, _FLOOR_RISE = 6.0, 1.05  # a channel's own hiss is not playback
_MARGIN = 4.0  # how far over the expected echo a talker must be
_RISE, _FALL = 1.15, 0.95  # so that the coupling settles at its upper quartile
_UNTRAINED_STEPS = 8
_DIRECTION_KEPT = 0.99


class PlaybackGate:
    """Learns how loud playback comes back, and from where, so that people can talk over it."""

    def __init__(self) -> None:
        self._stft = Stft(2, _FRAME, _FRAME)
        self._floor: Floats = np.full(_BANDS, np.inf)
        self._echo: Floats = np.zeros(_BANDS)
        self._coupling: Floats = np.zeros(_BANDS)
        self._steps = 0
        self._trained = np.zeros(_BANDS, int)
        self._heard_from: Floats = np.zeros(0)  # a score for each point of the grid

    def own_bands(self, playback: Floats, mic: Floats) -> Bools | None:
        """Learn from a step of each signal; which bands the loudspeaker fills, or None if none."""
        if not (playback.any() or self._echo.any()):
            self._floor[:] = 0
            return None
        spectra = self._stft(np.stack([playback, mic]))[..., : _BANDS * _BINS_A_BAND]
        power = (np.abs(spectra) ** 2).mean(axis=1)
        power[:, :2] = 0  # a DC offset is not sound
        played, heard = power.reshape(2, _BANDS, -1).mean(axis=2)
        self._floor = np.minimum(played, np.maximum(self._floor, 1e-9) * _FLOOR_RISE)
        self._steps += 1
        if self._steps > _UNTRAINED_STEPS:  # until then, the floor may be the playback itself
            played *= played > _OVER_FLOOR * self._floor
        self._echo = np.maximum(played, self._echo * _ECHO_DECAY * (self._echo > 0.01 * _PLAYING))
        sounding = played > np.maximum(_PLAYING, 0.5 * self._echo)
        ratio = heard / (self._echo + 1e-20)
        young = self._trained < _UNTRAINED_STEPS
        tracked = self._coupling * np.where(ratio > self._coupling, _RISE, _FALL)
        learnt = np.where(young, np.maximum(self._coupling, ratio), tracked)
        self._coupling = np.where(sounding, learnt, self._coupling)
        self._trained += sounding
        unknown = young & (self._echo.max() > _PLAYING)
        return np.asarray(unknown | (heard < _MARGIN * self._coupling * self._echo))

    def sift(self, votes: Votes, own_bands: Bools) -> Votes:
        """The rows that lie neither in `own_bands` nor where the loudspeaker has been heard."""
        if len(votes.scores) == 0 or not self._echo.any():
            return votes
        if votes.bands is None:
            own = np.full(len(votes.scores), own_bands.any())
        else:
            own = own_bands[np.minimum(votes.bands // _BINS_A_BAND, _BANDS - 1)]
        if self._heard_from.shape != votes.scores.shape[1:]:
            self._heard_from = np.zeros(votes.scores.shape[1])
        if own.all():
            self._heard_from = _DIRECTION_KEPT * self._heard_from + votes.scores.sum(axis=0)
        if self._heard_from.any():
            own |= votes.scores[:, self._heard_from.argmax()] > 0.6 * votes.scores.max(axis=1)
        return votes.only(np.flatnonzero(~own))
