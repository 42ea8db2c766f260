"""The unit of audio that the pipeline takes."""

from dataclasses import dataclass

from hearwhere.edge.conventions import Floats


@dataclass(frozen=True, slots=True)
class Block:
    """One step of audio. Only the last block of a stream may be short.

    The tuples have one entry for each device of the rig.
    """

    samples: Floats  # (channel, sample) float32, full scale 1, devices side by side
    valid: tuple[bool, ...]  # False where samples were lost
    gap: tuple[bool, ...]  # True where the samples do not follow the last block's
    times: tuple[float, ...] | None = None  # Unix time at which the block ended; live only

    @classmethod
    def unbroken(cls, samples: Floats, device_count: int) -> "Block":
        """A block that follows the last one on every device."""
        return cls(samples, (True,) * device_count, (False,) * device_count)
