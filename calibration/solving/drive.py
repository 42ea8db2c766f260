"""Arrays' yaws on a moving base, from their DOAs of one fixed sound."""

import numpy as np

from hearwhere.calibration.listening.observations import Observations
from hearwhere.calibration.solving.bundle import Bundle, independence, robust_scale, robustified
from hearwhere.calibration.solving.sensor_model import SensorModel
from hearwhere.edge.conventions import Bools, Complexes, Floats
from hearwhere.edge.rig.model import Rig

_SMEAR_S = 0.1  # how unsure it is when, within its piece, a DOA was heard
_LATENCY_S, _WANDER = 0.1, np.radians(2)  # of poses against audio; of the heading, in a minute
_SAME_PLACE_M, _SAME_HEADING = 0.3, 0.3
_ROOM_BIAS = np.radians(0.4)


class Drive:
    """Unknowns: a turn for each array, the sound's place, the poses' latency and their drift in
    heading, and a skew and a stretch for each row. Rows are a `SensorModel`'s DOAs.
    """

    def __init__(self, rig: Rig, observations: Observations, poses: Floats) -> None:
        model = SensorModel(rig, observations)
        self._model, self._times_s, self._count = model, observations.times_s, len(rig.arrays)
        self._poses = np.column_stack([poses[:, :3], np.unwrap(np.radians(poses[:, 3]))])
        self.row_arrays = model.owners[model.row_subarrays]
        self._pivots = np.array([array.position for array in rig.arrays])[self.row_arrays]
        centres = np.array([subarray.mics.mean(axis=0) for subarray in rig.subarrays])[
            model.row_subarrays
        ]
        self._arms, self._axes = centres - self._pivots, model.axes[model.observed]
        spots, headings = self._at(0.0)
        smear = np.abs(self._at(_SMEAR_S)[1] - headings)
        self.sigmas = np.hypot(model.doa_sigmas, smear[:, None])
        # Echoes depend on where the array stands and faces, so standing still adds little.
        facing = np.exp(1j * headings) * _SAME_PLACE_M / _SAME_HEADING
        states = np.column_stack([spots.real, spots.imag, facing.real, facing.imag])
        self._weights = independence(states, _SAME_PLACE_M, alike=0.15)[:, None]
        rows, height_m = len(self.row_arrays), self._pivots[:, 2].mean()
        middle = spots.mean()
        self._expected = np.zeros(self._count + 5 + 2 * rows)
        self._expected[self._count :][:3] = middle.real, middle.imag, height_m
        self._slack = np.concatenate(
            [
                np.full(self._count, 2.0),
                [20, 20, 0.6, _LATENCY_S, _WANDER],
                model.late_skews,
                np.full(rows, 0.05),
            ]
        )
        self._shared: Floats = self._expected.copy()
        self._none = np.zeros((len(spots), 0))
        self._bundle = Bundle(
            lambda shared, _: robustified(self.residuals(shared) / self.sigmas) * self._weights,
            lambda shared: (shared - self._expected) / self._slack,
        )

    def fit(self) -> None:
        """From the best few of a grid of turns and places, since a line's mirror image fits too."""
        ring = np.outer(np.geomspace(1, 9, 5), np.exp(2j * np.pi * np.arange(18) / 18)).ravel()
        fits = []
        for turn in np.radians(range(-160, 181, 20)):
            starts = np.tile(self._expected, (len(ring), 1))
            starts[:, : self._count] = turn
            starts[:, self._count :][:, :3] += np.column_stack(
                [ring.real, ring.imag, 0 * ring.real]
            )
            starts[:, self._count + 2] += 0.3
            costs = [
                np.sum(robustified(self.residuals(s) / np.hypot(self.sigmas, 0.15)) ** 2)
                for s in starts
            ]
            fits.append((min(costs), starts[np.argmin(costs)]))
        best = [start for _, start in sorted(fits, key=lambda fit: fit[0])[:5]]
        self._shared = min((self._bundle.solve(s, self._none)[0] for s in best), key=self._cost)
        for _ in range(2):
            measured = np.isfinite(self.sigmas)
            errors = (self.residuals() / self.sigmas)[measured]
            self.sigmas = self.sigmas * max(robust_scale(errors, np.ones(len(errors))), 0.8)
            self._shared = self._bundle.solve(self._shared, self._none)[0]

    def residuals(self, shared: Floats | None = None) -> Floats:
        """The residuals (moment, row): observed less predicted."""
        shared = self._shared if shared is None else shared
        flat, up = self._offsets(shared)
        along = flat.real * self._axes[:, 0] + flat.imag * self._axes[:, 1] + up * self._axes[:, 2]
        skews, stretches = shared[self._count + 5 :].reshape(2, -1)
        predicted = along / (np.hypot(np.abs(flat), up) + 1e-9) * (1 + stretches) + skews
        return np.asarray(self._model.doas - predicted)

    def inliers(self) -> Bools:
        """Which DOAs (moment, row) were observed, and are near enough to the fit."""
        return np.asarray((np.abs(self.residuals()) < 3.5 * self.sigmas) & np.isfinite(self.sigmas))

    def angles(self) -> Floats:
        """The sound's azimuth (moment, row) in the rig's axes."""
        return np.angle(self._offsets(self._shared)[0])

    def source(self) -> Floats:
        """The sound's place in the poses' frame."""
        return self._shared[self._count :][:3]

    def turns(self) -> tuple[Floats, Floats]:
        """Each array's turn from the rig file, and its deviation."""
        variances = np.diag(self._bundle.covariance(self._shared, self._none))[: self._count]
        turns = np.angle(np.exp(1j * self._shared[: self._count]))
        return turns, np.sqrt(variances + _ROOM_BIAS**2)

    def _cost(self, shared: Floats) -> float:
        errors = self._bundle.errors(shared, self._none)
        return float(np.sum(errors**2) + 4 * np.sum(shared[: self._count] ** 2))

    def _at(self, latency_s: float) -> tuple[Complexes, Floats]:
        t, *columns = self._poses.T
        x, y, headings = (np.interp(self._times_s + latency_s, t, column) for column in columns)
        return x + 1j * y, headings

    def _offsets(self, shared: Floats) -> tuple[Complexes, Floats]:
        """The sound from each row's subarray, in the rig file's axes: x + iy, and z."""
        x, y, z, latency_s, drift = shared[self._count :][:5]
        spots, headings = self._at(latency_s)
        headings = headings + drift * (self._times_s - self._times_s.mean()) / 60
        in_rig = ((x + 1j * y - spots) * np.exp(-1j * headings))[:, None] - self._pivots @ [
            1,
            1j,
            0,
        ]
        flat = in_rig * np.exp(-1j * shared[self.row_arrays]) - self._arms @ [1, 1j, 0]
        return flat, z - self._pivots[:, 2] - self._arms[:, 2]
