"""A checked rig: where each microphone is, and which channel carries it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.rig.shape import compact_subarrays, principal_axes

BEAM_WIDTH = 0.25  # a source whose direction is within this many radians of a beam's is in it
_MOUTHS_M = (1.1, 1.8)
_ANY_HEIGHT_M = 2.5


@dataclass(frozen=True)
class Slots:
    """The channels of a board that rotates them, as they stand when they are not rotated."""

    mics: tuple[int, ...]
    places: tuple[tuple[float, ...], ...]  # of those microphones
    empty: tuple[int, ...]
    offset: int = 0  # the rig calls channel c of these c + offset


@dataclass(frozen=True)
class Device:
    """One sample clock. `name` is None for arrays that name no device."""

    name: str | None
    width: int
    first_column: int  # in a recording, where devices stand side by side
    rate_hz: int | None = None
    format: str | None = None
    mixer: tuple[tuple[str, str], ...] = ()  # controls and values, to set before each open
    slots: Slots | None = None  # where its channels rotate
    firmware: str = ""  # what its board needs to give raw microphones
    caution: str = ""

    @property
    def columns(self) -> slice:
        """This device's channels in a recording."""
        return slice(self.first_column, self.first_column + self.width)


@dataclass(frozen=True, eq=False)
class Array:
    """Microphones on one rigid board."""

    name: str
    device: int  # index in `Rig.devices`
    columns: Ints  # (mic,) in a recording
    local_mics: Floats  # (mic, 3) in the array's frame
    position: Floats
    rig_from_array: Floats  # (3, 3)
    gains_db: Floats  # (mic,) how loud each channel is; the runtime undoes it
    delays_us: Floats  # (mic,) how late each channel is; likewise
    signs: Floats  # (mic,) -1 where a channel is inverted; likewise
    position_std_m: float  # how well `position` is known, along each axis
    yaw_std: float  # how well its heading is known

    @cached_property
    def mics(self) -> Floats:
        """(mic, 3) in the rig's frame."""
        return self.local_mics @ self.rig_from_array.T + self.position

    @cached_property
    def centre(self) -> Floats:
        """The microphones' centroid in the rig's frame."""
        return np.asarray(self.mics.mean(axis=0))


@dataclass(frozen=True, eq=False)
class Subarray:
    """Microphones that are listened to together: an array, or a compact piece of a wide one."""

    array: int  # index in `Rig.arrays`
    device: int
    rows: Ints  # (mic,) in `Rig.mics`
    mics: Floats
    facing: Floats  # the array's axes, as rows in the rig's frame

    def only(self, keep: Ints) -> "Subarray":
        """The same subarray with some of its microphones."""
        return Subarray(self.array, self.device, self.rows[keep], self.mics[keep], self.facing)


@dataclass(frozen=True)
class Beam:
    """A direction in the rig's frame to which a channel of separated audio always listens."""

    name: str
    direction: tuple[float, float, float]  # a unit vector


@dataclass(frozen=True, eq=False)
class Rig:
    """Everything that a rig file says."""

    origin: str  # the file, for messages
    arrays: tuple[Array, ...]
    devices: tuple[Device, ...]
    speed_of_sound: float
    area_x: tuple[float, float] | None
    area_y: tuple[float, float] | None
    area_z: tuple[float, float] | None
    masks_deg: tuple[tuple[float, float], ...]
    playback_columns: tuple[int, ...]
    beams: tuple[Beam, ...] = ()

    @property
    def width(self) -> int:
        """Channels in a recording."""
        return sum(device.width for device in self.devices)

    @cached_property
    def mics(self) -> Floats:
        """All microphones (mic, 3) in the rig's frame, array by array."""
        return np.vstack([array.mics for array in self.arrays])

    @cached_property
    def columns(self) -> Ints:
        """The channel of a recording for each of `mics`."""
        return np.concatenate([array.columns for array in self.arrays])

    @cached_property
    def subarrays(self) -> tuple[Subarray, ...]:
        """The arrays, with wide ones in compact pieces."""
        subarrays, first = [], 0
        for index, array in enumerate(self.arrays):
            rows = first + np.arange(len(array.mics))
            whole = Subarray(index, array.device, rows, array.mics, array.rig_from_array.T)
            subarrays += [whole.only(piece) for piece in compact_subarrays(array.mics)]
            first += len(rows)
        return tuple(subarrays)

    @cached_property
    def whole(self) -> Subarray:
        """All microphones together, for a method that was trained on this very rig."""
        return Subarray(0, 0, np.arange(len(self.mics)), self.mics, np.eye(3))

    @cached_property
    def sees_elevation(self) -> bool:
        """Whether any array is more than a level line."""
        return any(spreads[1] > 0 or abs(axes[0, 2]) > 0.5 for axes, spreads in self._shapes)

    @cached_property
    def _shapes(self) -> list[tuple[Floats, Floats]]:
        return [principal_axes(array.mics, array.rig_from_array.T) for array in self.arrays]

    @cached_property
    def knows_height(self) -> bool:
        """Whether the rig file says how high talkers or arrays are."""
        raised = (array.position[2] > 0 or array.centre[2] > 0.15 for array in self.arrays)
        return self.area_z is not None or any(raised)

    @cached_property
    def talker_heights(self) -> tuple[float, float]:
        """The lowest and highest that a mouth is taken to be."""
        if self.knows_height:
            return self.area_z or _MOUTHS_M
        level, reach_m = float(self.mics[:, 2].mean()), _ANY_HEIGHT_M * self.sees_elevation
        # A wide board is heard as lines, which would not know that it faces up.
        facing_up = all(s[1] > 0 == s[2] and axes[2, 2] > 0.9 for axes, s in self._shapes)
        return level - reach_m * (not facing_up), level + reach_m
