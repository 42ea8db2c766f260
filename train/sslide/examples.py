"""Frames as a network's inputs and targets, held as bytes."""

from collections.abc import Iterator
from dataclasses import dataclass

import joblib
import numpy as np
import torch
from tqdm import tqdm

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.place_map import FRAME
from hearwhere.edge.methods.place_network import Features
from hearwhere.train.sslide.clips import Frames, step_spectra
from hearwhere.train.sslide.recipe import NO_TARGETS, Design

LEVELS = 255


@dataclass(frozen=True)
class Examples:
    """One row for each frame. Images run from 0 to `LEVELS`."""

    inputs: torch.Tensor
    side_targets: torch.Tensor  # has no columns if the design needs none
    places: torch.Tensor

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[torch.Tensor]:
        return iter((self.inputs, self.side_targets, self.places))

    def near(self, device: torch.device) -> "Examples":
        """In a GPU's memory if they fit there with room to spare."""
        if device.type == "cuda" and sum(t.nbytes for t in self) < torch.cuda.mem_get_info()[0] / 2:
            return Examples(*(tensor.to(device) for tensor in self))
        return self


def make_examples(design: Design, features: Features, frames: Frames, sides: bool) -> Examples:
    """Run the runtime's features on `frames`; with `sides`, make the design's side targets too."""

    def of_clip(audio: Floats, place: Floats) -> list[np.ndarray]:
        count = audio.shape[1] // FRAME
        steps = step_spectra(audio)  # a step at a time stays in the processor's cache
        inputs = [features(spectra) for spectra in steps]
        targets = [
            design.side_targets(features, spectra, place) if sides else NO_TARGETS
            for spectra in steps
        ]
        images = (np.concatenate(own)[:count] * LEVELS + 0.5 for own in (inputs, targets))
        return [*(own.astype(np.uint8) for own in images), np.tile(place, (count, 1))]

    # The kernels release the GIL. Torch's thread count is this process's share of the machine.
    workers = joblib.Parallel(torch.get_num_threads(), backend="threading", return_as="generator")
    total, done = len(frames.numbers), 0
    columns: list[np.ndarray] = []
    with tqdm(desc="features", total=total, delay=20, mininterval=5) as progress:
        for parts in workers(joblib.delayed(of_clip)(*clip) for clip in frames.by_clip()):
            columns = columns or [np.empty((total, *p.shape[1:]), p.dtype) for p in parts]
            for column, part in zip(columns, parts, strict=True):
                column[done : done + len(part)] = part
            done += len(parts[0])
            progress.update(len(parts[0]))
    return Examples(*map(torch.from_numpy, columns))
