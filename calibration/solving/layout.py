"""Fitting arrays' poses and sounds' places together, from loose deviations down to true ones."""

from dataclasses import dataclass, field, replace

import numpy as np

from hearwhere.calibration.solving.bundle import Bundle, independence, robust_scale, robustified
from hearwhere.calibration.solving.sensor_model import SensorModel
from hearwhere.edge.conventions import Bools, Floats

MARK_SIGMA_M = 0.03
_LOOSE_TAPE = 0.1  # of its length: enough to hold the scale, too little to hide a contradiction
_LEAST_SCALE = 0.7
_OUTLIER, _SAME_PLACE = 3.5, 0.04


@dataclass(frozen=True)
class Tape:
    """A measured distance between two arrays' centres, by their indices."""

    first: int
    second: int
    metres: float

    @property
    def sigma_m(self) -> float:
        """The deviation of a hand-held tape, between centres that were judged by eye."""
        return 0.003 + 0.001 * self.metres


@dataclass
class Layout:
    """A fit in progress. Rows are a `SensorModel`'s, then three that bound the sound's place."""

    model: SensorModel
    tapes: list[Tape]
    marks: Floats | None  # (mark, 3): every sound was made at one of them
    shared: Floats
    priors: Floats  # deviations of `shared`, as the model's `sigmas`
    places: Floats
    pairs: Bools  # those whose TDOAs are used
    slack: float = 0.0  # added to each DOA's deviation
    tdoa_slack_m: float = 0.0
    taut: bool = False  # whether tapes have their true deviation
    scales: Floats = field(default_factory=lambda: np.ones(3))  # DOAs; TDOAs on, off a clock
    tdoas_m: Floats = field(default_factory=lambda: np.zeros(0))  # the chosen candidates
    marked: Floats | None = None  # (sound, 3)
    mark_sigmas_m: Floats | float = MARK_SIGMA_M  # along x, y and z

    @classmethod
    def start(cls, model: SensorModel, tapes: list[Tape], marks: Floats | None) -> "Layout":
        """A layout at the rig file's poses, using DOAs alone."""
        places = np.tile(model.centres.mean(axis=0) + 0.5, (len(model.observations), 1))
        shared, pairs = np.zeros(len(model.sigmas)), np.zeros(len(model.pairs), bool)
        tdoas_m = model.observations.tdoas_m[:, :, 0]
        priors = model.sigmas.copy()
        model.unknowns(priors).height[:] *= marks is None
        return cls(model, tapes, marks, shared, priors, places, pairs, tdoas_m=tdoas_m)

    def copy(self) -> "Layout":
        """A copy that can be fitted without changing this one."""
        return replace(
            self, shared=self.shared.copy(), priors=self.priors.copy(), scales=self.scales.copy()
        )

    def tighten(self, slack: float, tdoa_slack_m: float = 0.0) -> None:
        """Place the sounds afresh and solve. With no slack, also learn how noisy the rows are."""
        self.slack, self.tdoa_slack_m = slack, tdoa_slack_m
        self.reseed()
        self.solve(12 if slack else 30)
        if not slack and not tdoa_slack_m:
            self.rescale()

    def solve(self, most_steps: int) -> None:
        """Go to the nearest minimum."""
        self.shared, self.places = self.bundle().solve(self.shared, self.places, most_steps)

    def cost(self) -> float:
        """Twice the negative log posterior, to compare fits whose rows have the same deviations."""
        bundle = self.bundle()
        errors, priors = bundle.errors(self.shared, self.places), bundle.priors(self.shared)
        return float(np.sum(errors**2) + priors @ priors)

    def covariance(self) -> Floats:
        """The covariance of `shared`."""
        return self.bundle().covariance(self.shared, self.places)

    def bring_in_tdoas(self) -> None:
        """Tighten the TDOAs by degrees, since they are far sharper than the fit so far."""
        for share in (0.04, 0.012, 0.004, 0.0):
            self.tighten(0.0, share * self.model.span_m)

    def sigmas(self) -> Floats:
        """The deviations (sound, row) of the observations."""
        model = self.model
        doas = np.hypot(model.doa_sigmas * self.scales[0], self.slack)
        # Pairs are not independent: K subarrays have K - 1 TDOAs between them.
        tdoas = model.observations.tdoa_sigmas_m * np.sqrt(len(model.owners) / 2)
        tdoas = np.hypot(tdoas * self.scales[2 - model.one_clock], self.tdoa_slack_m)
        return np.hstack([doas, np.where(self.pairs, tdoas, np.inf)])

    def weights(self) -> Floats:
        """Weights (sound,) that count the sounds from one place as few."""
        return independence(self.model.doas, _SAME_PLACE)

    def residuals(self, shared: Floats, places: Floats) -> Floats:
        """The residuals (sound, row): observed less predicted."""
        doas, tdoas = self.model.predict(shared, places)
        tdoas = tdoas + self.model.clock_tdoas(shared)
        return np.concatenate([self.model.doas - doas, self.tdoas_m - tdoas], axis=-1)

    def inliers(self) -> Bools:
        """Which rows (sound, row) were observed, and are near enough to the fit."""
        sigmas = self.sigmas()
        near = np.abs(self.residuals(self.shared, self.places)) < _OUTLIER * sigmas
        return np.asarray(near & np.isfinite(sigmas))

    def taped(self, shared: Floats) -> Floats:
        """The distances that `tapes` span."""
        centres = self.model.moved_centres(shared)
        return np.array([np.linalg.norm(centres[t.first] - centres[t.second]) for t in self.tapes])

    def bundle(self) -> Bundle:
        """The problem as it now stands."""
        model, precisions, marked = self.model, 1 / self.sigmas(), self.marked
        weights = self.weights()[:, None]
        middle, reach_m = model.centres.mean(axis=0)[:2], model.span_m + 5
        metres = np.array([tape.metres for tape in self.tapes])
        play = (
            np.array([tape.sigma_m for tape in self.tapes]) if self.taut else _LOOSE_TAPE * metres
        )
        free = np.flatnonzero(self.priors)
        sigmas = self.priors[free]

        def errors(shared: Floats, places: Floats) -> Floats:
            raised = places - model.unknowns(shared).height[..., None] * [0, 0, 1]
            if marked is None:
                bounds = np.zeros_like(raised)
                out_m = np.linalg.norm(places[..., :2] - middle, axis=-1)
                bounds[..., 0] = np.maximum(out_m - reach_m, 0)
                bounds[..., 2] = robustified((raised[..., 2] - model.height_m) / model.own_height_m)
            else:
                bounds = (raised - marked) / self.mark_sigmas_m
            measured = robustified(self.residuals(shared, places) * precisions)
            return np.asarray(np.concatenate([measured, bounds], axis=-1) * weights)

        def priors(shared: Floats) -> Floats:
            return np.concatenate([shared[free] / sigmas, (self.taped(shared) - metres) / play])

        return Bundle(errors, priors, free, vectorized=True)

    def reseed(self) -> None:
        """Move each sound to the best of all places, and take the candidate TDOAs that suit it."""
        model, observations = self.model, self.model.observations
        rows, sigmas = len(model.row_subarrays), self.sigmas()
        grid, prior_cost = model.start_places(self.shared)
        if self.marks is not None:
            grid, prior_cost = self.marks, np.zeros(len(self.marks))
        doas, tdoas = model.predict(self.shared, grid)
        candidates = observations.tdoas_m - model.clock_tdoas(self.shared)[..., None]
        sigmas[:, :rows] = np.hypot(sigmas[:, :rows], 0.02)
        sigmas[:, rows:] = np.hypot(sigmas[:, rows:], 0.02 * model.span_m)
        seeds, chosen = np.zeros((2, len(observations), 3)), np.zeros((2, *self.tdoas_m.shape), int)
        for sound in range(len(observations)):
            costs = prior_cost + _cost((doas - model.doas[sound]) / sigmas[sound, :rows])
            near = np.argsort(costs)[:200]
            errors = (tdoas[near, :, None] - candidates[sound]) / sigmas[sound, rows:, None]
            each = robustified(errors) ** 2 - 2 * observations.log_odds[sound] * self.pairs[:, None]
            costs = costs[near] + each.min(axis=2).sum(axis=1)
            # A second seed elsewhere, for the mirror image that the grid is too coarse to judge.
            for seed in range(2):
                best = np.argmin(costs)
                seeds[seed, sound], chosen[seed, sound] = (
                    grid[near[best]],
                    each[best].argmin(axis=1),
                )
                costs = costs + 1e3 * self._beside(grid[near], grid[near[best]])
        if self.marks is not None:
            self.marked, seeds[1], chosen[1] = seeds[0], seeds[0], chosen[0]
        kept = np.abs(observations.tdoas_m - self.tdoas_m[..., None]).argmin(axis=2)
        tries = [
            self._try(*start) for start in zip([self.places, *seeds], [kept, *chosen], strict=True)
        ]
        costs, places, tdoas_m = (np.array(column) for column in zip(*tries, strict=True))
        winners = costs.argmin(axis=0), np.arange(len(observations))
        self.places, self.tdoas_m = places[winners], tdoas_m[winners]

    def _beside(self, places: Floats, place: Floats) -> Bools:
        offsets = [where - self.model.centres.mean(axis=0) for where in (places, place)]
        if self.model.span_m > 2:
            return np.asarray(np.linalg.norm(places - place, axis=1) < 0.6)
        return np.asarray(
            np.abs(np.angle((offsets[0] @ [1, 1j, 0]) / (offsets[1] @ [1, 1j, 0]))) < 0.3
        )

    def _try(self, places: Floats, chosen: Floats) -> tuple[Floats, Floats, Floats]:
        observations = self.model.observations
        self.tdoas_m, log_odds = (
            np.take_along_axis(table, chosen[..., None].astype(int), axis=2)[..., 0]
            for table in (observations.tdoas_m, observations.log_odds)
        )
        bundle = self.bundle()
        places = bundle.place(self.shared, places)
        costs = np.sum(bundle.errors(self.shared, places) ** 2, axis=1) - 2 * log_odds @ self.pairs
        return costs + self.model.prior_cost(places), places, self.tdoas_m

    def rescale(self) -> None:
        """Learn from the residuals how noisy each kind of row is."""
        sigmas = self.sigmas()
        errors = self.residuals(self.shared, self.places) / sigmas
        redundancy = self.bundle().redundancy(self.shared, self.places)[:, :-3]
        kinds = np.concatenate([0 * self.model.row_subarrays, 2 - self.model.one_clock])
        for kind in range(3):
            # Candidates that are echoes say nothing of how well a direct path is timed.
            rows = np.isfinite(sigmas) & (kinds == kind) & (np.abs(errors) < 30)
            scale = self.scales[kind] * robust_scale(errors[rows], redundancy[rows])
            self.scales[kind] = max(scale, _LEAST_SCALE)


def _cost(errors: Floats) -> Floats:
    return np.asarray(np.sum(robustified(errors) ** 2, axis=-1))
