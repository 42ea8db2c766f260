"""The last second of every microphone's spectra, less the echo of the robot's own playback."""

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import STEP_SAMPLES, Ints
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.frontend.channels import Corrector, picker
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.voices.echo import EchoCanceller
from hearwhere.edge.voices.frames import BINS, FRAME, HOP, RING, STEP_FRAMES


class History:
    """`spectra` is a ring (frame, row, bin). Its rows are `Rig.mics`, and then the playback."""

    def __init__(self, rig: Rig) -> None:
        self._corrector, self._columns = Corrector(rig), list(rig.playback_columns)
        columns = np.r_[rig.columns, rig.playback_columns].astype(np.int64)
        firsts = [device.first_column for device in rig.devices]
        self.devices = np.searchsorted(firsts, columns, side="right") - 1  # of each row
        mics = len(rig.mics)
        self._cancellers = [EchoCanceller(row, mics) for row in range(mics, len(columns))]
        rows = [np.flatnonzero(self.devices == device) for device in range(len(firsts))]
        self._stfts = [(picker(own), Stft(len(own), FRAME, HOP, taper=0.5)) for own in rows]
        self.spectra = np.zeros((RING, len(columns), BINS), np.complex64)
        self._numbers, self._end, self._steps = np.arange(2 * RING) % RING, 0, 0

    def add(self, block: Block) -> None:
        """Take in a block. A device is silent where it has lost audio, with fades around that."""
        samples = block.samples
        if missing := STEP_SAMPLES - samples.shape[1]:
            samples = np.pad(samples, ((0, 0), (0, missing)))
        heard = self._corrector(self._corrector.microphones(samples))
        if self._columns:
            heard = np.concatenate([heard, samples[self._columns]])
        newest = self.spectra[self._end : self._end + STEP_FRAMES]
        for (rows, stft), valid, dropout in zip(
            self._stfts, block.valid, block.dropout, strict=True
        ):
            if dropout or not valid:
                stft.restart()
            newest[:, rows] = stft(heard[rows])[:, :, 1:].swapaxes(0, 1) if valid else 0
        self._end, self._steps = (self._end + STEP_FRAMES) % RING, self._steps + 1
        for cancel in self._cancellers:
            if (cleaned := cancel(self.spectra, self.frames(1))) is not None:
                newest[:, : cleaned.shape[1]] = cleaned

    def frames(self, steps: int) -> Ints:
        """Where the frames of the last steps are in the ring, oldest first."""
        end = self._end + RING
        return self._numbers[end - min(steps, self._steps) * STEP_FRAMES : end]
