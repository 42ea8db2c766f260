"""The sensor model: the DOAs and TDOAs that arrays at given poses would observe of sounds.

Beside the poses, it has the faults that no number of sounds averages out: each board's skew from
late channels, its stretch from wrong gaps, its bends from echoes and its housing, the speed of
sound, and the sounds' height.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from hearwhere.calibration.listening.observations import Observations, subarray_pairs
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import distances, principal_axes

SPEED_SIGMA = 0.01  # 6 K
_LATE_M = 0.001  # 3 us, between one microphone and the next
# Deviations of a DOA's skew, stretch and bends. Echoes bias speech far more than claps.
_BIASES = {"claps": (0.002, 0.02, 0.004), "speech": (0.035, 0.04, 0.03)}
_WALL_BEND = 0.012  # what is left of a near wall's echo once it is allowed for
_MIDDLING_M = 3.0
_DRIFT = 2e-4
_OWN_HEIGHT_M = 0.12


@dataclass(frozen=True)
class Unknowns:
    """Views into the vector of shared unknowns. All are departures from the rig file."""

    poses: Floats  # (array, 3): x, y and yaw
    lifts: Floats  # (array,) in z
    tilts: Floats  # (array, 2) about its `tilt_axes`
    skews: Floats  # (observed axis of any subarray,)
    stretches: Floats  # (subarray,)
    bends: Floats  # (observed axis, then all alike; 3): by its square, its cube and the range
    clocks: Floats  # (array, 2): offset in m, and drift in m over the recording
    height: Floats  # (1,)
    speed: Floats  # (1,) as a share


_ROW_SHAPES = ((3,), (), (2,), (), (), (3,), (2,), (), ())  # of the fields of `Unknowns`


class SensorModel:
    """An observation is a row: each subarray's DOA along each axis, then each pair's TDOA.

    `sigmas` are the shared unknowns' priors, and 0 holds one. An array's clock is counted from its
    leader's: the first array on its device or, if it is that one, the rig's first array.
    Predictions broadcast over any leading axes of `shared` and of places.
    """

    def __init__(self, rig: Rig, observations: Observations) -> None:
        self.rig, self.observations = rig, observations
        self.centres = np.array([array.centre for array in rig.arrays])
        self.span_m = max(float(distances(self.centres).max()), 0.2)
        shapes = [principal_axes(subarray.mics, subarray.facing) for subarray in rig.subarrays]
        self.axes, spreads = (np.array(field) for field in zip(*shapes, strict=True))
        self.observed = spreads > 0
        self.row_subarrays = np.nonzero(self.observed)[0]
        self.owners = np.array([subarray.array for subarray in rig.subarrays])
        self._arms = (
            np.array([p.mics.mean(axis=0) for p in rig.subarrays]) - self.centres[self.owners]
        )
        own = np.unique(self.owners, return_index=True)[1]
        # Only a tilt about the first axis moves the microphones of a level line.
        self.level_lines = ~self.observed[own, 1] & (np.abs(self.axes[own, 0, 2]) < 0.1)
        across = self.axes[own][:, [1, 0], :2]
        self.tilt_axes = np.where(self.level_lines[:, None, None], across, np.eye(2))
        self.pairs = subarray_pairs(rig)
        devices = [array.device for array in rig.arrays]
        self.one_clock = np.equal(*np.array(devices)[self.owners[self.pairs]].T)
        firsts = np.array([devices.index(device) for device in devices])
        self.followers = firsts != np.arange(len(devices))
        self.leaders = firsts * self.followers
        self.doas = observations.doas[:, self.observed]
        self.doa_sigmas = observations.doa_sigmas[:, self.observed]
        seconds = max(float(np.ptp(observations.times_s)), 1.0)
        self.phases = (observations.times_s - observations.times_s.mean()) / seconds
        low, high = rig.talker_heights
        self.height_m = (
            (low + high) / 2 if rig.knows_height else max(low, self.centres[:, 2].mean())
        )
        self.height_m += 0.3 * (not rig.knows_height and high > low)  # off a flat board's saddle
        self.own_height_m = _OWN_HEIGHT_M * (1 + 2 * (not rig.knows_height and high > low))

        counts = np.array([len(subarray.mics) for subarray in rig.subarrays])[self.row_subarrays]
        self.late_skews = _LATE_M / spreads[self.observed] / np.sqrt(counts)
        skew, stretch, bend = _BIASES[observations.kind]
        self.walled = np.isin(np.arange(len(rig.arrays)), list(observations.walls))
        bends = np.where(self.walled[self.owners[self.row_subarrays]], max(_WALL_BEND, bend), bend)
        self.free_clock = np.array([1e5, _DRIFT * seconds * rig.speed_of_sound])
        own_clock = ~self.followers & (firsts > 0)
        sigmas = (
            np.tile([self.span_m / 4, self.span_m / 4, 1.0], len(rig.arrays)),
            np.zeros(len(rig.arrays)),
            np.zeros(2 * len(rig.arrays)),
            np.hypot(skew, self.late_skews),
            np.full(len(rig.subarrays), stretch),
            np.append(np.repeat(bends, 3), np.array([0.1, 1.5, 2]) * bend),
            np.outer(own_clock, self.free_clock).ravel(),
            [max((high - low) / 3, 0.15)],
            [SPEED_SIGMA],
        )
        self.sigmas = np.concatenate(sigmas)
        ends = np.cumsum([len(group) for group in sigmas]).tolist()
        self._groups = [slice(*span) for span in zip([0, *ends], ends, strict=False)]
        self.indices = self.unknowns(
            np.arange(len(self.sigmas), dtype=float)
        )  # where each unknown is

    def unknowns(self, shared: Floats) -> Unknowns:
        """Names for the pieces of `shared`."""
        pieces = zip(self._groups, _ROW_SHAPES, strict=True)
        batch = shared.shape[:-1]
        return Unknowns(*(shared[..., group].reshape(*batch, -1, *row) for group, row in pieces))

    def moved_centres(self, shared: Floats) -> Floats:
        """The arrays' centres (array, 3) under `shared`."""
        unknowns = self.unknowns(shared)
        moves = np.concatenate([unknowns.poses[..., :2], unknowns.lifts[..., None]], axis=-1)
        return np.asarray(self.centres + moves)

    @property
    def clock_is_assumed(self) -> bool:
        """Whether some arrays are taken to share a clock only because they name no device."""
        devices = [self.rig.devices[array.device] for array in self.rig.arrays]
        return any(devices[array].name is None for array in np.flatnonzero(self.followers))

    @property
    def in_one_line(self) -> bool:
        """Whether all the arrays are lines that lie roughly along one line."""
        flat = self.centres[:, :2] - self.centres[:, :2].mean(axis=0)
        thin = np.linalg.svd(flat, compute_uv=False)[-1] < 0.1 * self.span_m
        along = np.abs(self.slants(np.zeros(len(self.sigmas)))).max() < np.radians(25)
        return bool(len(flat) > 1 and thin and along and not self.observed[:, 1].any())

    def slants(self, shared: Floats) -> Floats:
        """The angle (array,) from the line through the centres to each axis in the rig file."""
        flat = self.moved_centres(shared) @ [1, 1j, 0]
        axes = self.axes[np.unique(self.owners, return_index=True)[1], 0] @ [1, 1j, 0]
        return np.asarray(np.angle(axes**2 * np.sum((flat - flat.mean()) ** 2).conjugate()) / 2)

    def predict(self, shared: Floats, places: Floats) -> tuple[Floats, Floats]:
        """DOAs (place, row) and TDOAs (place, pair), as if all subarrays were on one clock."""
        unknowns = self.unknowns(shared)
        tilts = np.einsum("...at,atx->...ax", unknowns.tilts, self.tilt_axes)
        angles = np.concatenate([tilts, unknowns.poses[..., 2:]], axis=-1)
        turns = Rotation.from_rotvec(angles.reshape(-1, 3)).as_matrix()
        turns = turns.reshape(*angles.shape, 3)[..., self.owners, :, :]
        origins = self.moved_centres(shared)[..., self.owners, :]
        origins = origins + (turns @ self._arms[..., None])[..., 0]
        axes = (self.axes @ turns.swapaxes(-1, -2))[..., None, self.observed, :]
        offsets = places[..., None, :] - origins[..., None, :, :]
        ranges = np.sqrt(np.einsum("...x,...x->...", offsets, offsets)) + 1e-9
        tdoas = ranges[..., self.pairs[:, 0]] - ranges[..., self.pairs[:, 1]]
        own = ranges[..., self.row_subarrays]
        along = np.einsum("...x,...x->...", offsets[..., self.row_subarrays, :], axes) / own
        gains = (1 + unknowns.stretches - unknowns.speed)[..., None, self.row_subarrays]
        bends = unknowns.bends[..., None, :-1, :] + unknowns.bends[..., None, -1:, :]
        square, cube, far = np.moveaxis(bends, -1, 0)
        gains = gains + along * (square + cube * along) + far * np.tanh(own / _MIDDLING_M - 1)
        return along * gains + unknowns.skews[..., None, :], tdoas * (1 - unknowns.speed[..., None])

    def clock_tdoas(self, shared: Floats) -> Floats:
        """What the clocks' offsets and drifts add to each TDOA (sound, pair)."""
        clocks = self.unknowns(shared).clocks
        clocks = (clocks + clocks[..., self.leaders, :])[..., None, self.owners, :]
        apart = clocks[..., self.pairs[:, 0], :] - clocks[..., self.pairs[:, 1], :]
        return np.asarray(apart[..., 0] + self.phases[:, None] * apart[..., 1])

    def start_places(self, shared: Floats) -> tuple[Floats, Floats]:
        """Places (place, 3) to start a sound from, and how unlikely each is, as a cost."""
        middle = self.centres.mean(axis=0)
        radii = np.geomspace(0.3, self.span_m / 2 + 4, 16)
        if self.span_m > 2:
            radii = np.linspace(0.2, self.span_m / 2 + 3, 24)
        flat = np.outer(radii, np.exp(2j * np.pi * np.arange(72) / 72)).ravel()
        height = self.height_m + self.unknowns(shared).height
        places = np.column_stack(
            [flat.real + middle[0], flat.imag + middle[1], 0 * flat.real + height]
        )
        return places, self.prior_cost(places)

    def prior_cost(self, places: Floats) -> Floats:
        """A cost that picks between mirror images: inside the area, and in front of a line."""
        costs = np.zeros(len(places))
        for axis, span in enumerate((self.rig.area_x, self.rig.area_y)):
            if span is not None:
                outside = np.maximum(span[0] - places[:, axis], places[:, axis] - span[1])
                costs += 6 * np.clip(outside / (0.1 * self.span_m + 0.3), 0, 1)
        lines = ~self.observed[:, 1]
        if lines.any():
            ahead = np.einsum(
                "npx,px->np",
                places[:, None] - self.centres[self.owners[lines]],
                self.axes[lines, 1],
            )
            costs += 1.5 * np.mean(ahead < 0, axis=1)
        return costs
