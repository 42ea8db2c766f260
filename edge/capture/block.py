"""The unit of audio that the pipeline takes."""

from dataclasses import dataclass

from hearwhere.edge.conventions import RATE_HZ, Floats


@dataclass(frozen=True, slots=True)
class Losses:
    """How capture has fared. The counts are since the start."""

    overruns: int = 0
    dropped_s: float = 0.0  # in which a device was there, but its audio was not heard
    lost: tuple[str, ...] = ()  # devices that give no audio now
    stale_poses: bool = False  # whether the poses behind `Block.pose` had stopped


@dataclass(slots=True)
class Block:
    """One step of audio. Only the last block of a stream may be short.

    The tuples have one entry for each device of the rig.
    """

    samples: Floats  # (channel, sample) float32, full scale 1, devices side by side
    valid: tuple[bool, ...]  # False where samples were lost
    dropout: tuple[bool, ...]  # True where the samples do not follow the last block's
    time: float | None = None  # Unix time at which the block ended, if it was captured live
    ended: float | None = None  # the same on the monotonic clock, while it is live
    skipped: int = 0  # whole steps that were dropped before it
    losses: Losses = Losses()
    pose: tuple[float, ...] | None = None  # the fields of the `Pose` that a recording holds for it
    rate_hz: int = RATE_HZ  # the lowest that a device was sampled at

    @classmethod
    def unbroken(cls, samples: Floats, device_count: int, rate_hz: int = RATE_HZ) -> "Block":
        """A block that follows the last one on every device."""
        return cls(samples, (True,) * device_count, (False,) * device_count, rate_hz=rate_hz)
