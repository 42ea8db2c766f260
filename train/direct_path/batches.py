"""Drawing batches from the simulated examples."""

from pathlib import Path

import numpy as np
import torch

from hearwhere.train.direct_path.examples import EXAMPLE


class Examples:
    """All examples: in a GPU's memory if they fit there, else mapped from disk."""

    def __init__(self, shards: list[Path], device: torch.device) -> None:
        self._shards, self.device = [np.load(path, mmap_mode="r") for path in shards], device
        self._places = [
            (s, row) for s, shard in enumerate(self._shards) for row in range(len(shard))
        ]
        self._resident: dict[str, torch.Tensor] = {}
        size = len(self._places) * EXAMPLE.itemsize
        if device.type == "cuda" and size < 0.7 * torch.cuda.mem_get_info()[0]:
            first = 0
            for shard in self._shards:
                for name in EXAMPLE.names or ():
                    values = self._tensor(shard[name].copy())
                    if name not in self._resident:
                        self._resident[name] = values.new_empty(
                            (len(self._places), *values.shape[1:])
                        )
                    self._resident[name][first : first + len(shard)] = values
                first += len(shard)

    def draw(
        self, rng: np.random.Generator, count: int, names: tuple[str, ...] = EXAMPLE.names or ()
    ) -> dict[str, torch.Tensor]:
        picks = rng.integers(len(self._places), size=count)
        if self._resident:
            rows = torch.from_numpy(picks).to(self.device, non_blocking=True)
            return {name: self._resident[name][rows] for name in names}
        drawn = [self._shards[shard][row] for shard, row in (self._places[pick] for pick in picks)]
        return {name: self._tensor(np.array([row[name] for row in drawn])) for name in names}

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self.device)
