"""The processes that torchrun starts, or this one alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from hearwhere.edge.errors import InputError
from hearwhere.train.fitting import pick_device

_PATIENCE = timedelta(days=1)  # the others wait while the leader simulates


@dataclass(frozen=True)
class Team:
    """This process's device and its place among the others."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone writes files."""
        return self.rank == 0

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """The others run the block once the leader has, and so find what it wrote."""
        if not self.leads:
            distributed.barrier()
        yield
        if self.leads and self.size > 1:
            distributed.barrier()


@contextmanager
def joined_team(device_name: str) -> Iterator[Team]:
    """Under torchrun, each process takes its own GPU, or shares the CPU."""
    device, size = pick_device(device_name), int(os.environ.get("WORLD_SIZE", "1"))
    if size == 1:
        yield Team(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        if device.index >= torch.cuda.device_count():
            raise InputError(
                f"torchrun started more processes than there are GPUs "
                f"({torch.cuda.device_count()}). Lower --nproc-per-node."
            )
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield Team(device, distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()
