"""Fitting arrays' poses and sounds' places together, from loose deviations down to true ones."""

from dataclasses import dataclass, field, replace

import numpy as np

from hearwhere.calibration.solving.bundle import Bundle, shares, softened, spread
from hearwhere.calibration.solving.survey import Survey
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
        """A hand-held tape, between centres that were judged by eye."""
        return 0.003 + 0.001 * self.metres


@dataclass
class Layout:
    """A fit in progress. Rows are a `Survey`'s, then three that bound the sound's place."""

    survey: Survey
    tapes: list[Tape]
    marks: Floats | None  # (mark, 3): every sound was made at one of them
    shared: Floats
    priors: Floats  # deviations of `shared`, as the survey's `sigmas`
    places: Floats
    pairs: Bools  # those whose paths are used
    slack: float = 0.0  # added to each direction's deviation
    path_slack_m: float = 0.0
    taut: bool = False  # whether tapes have their true deviation
    scales: Floats = field(default_factory=lambda: np.ones(3))  # directions; paths on, off a clock
    paths_m: Floats = field(default_factory=lambda: np.zeros(0))  # the chosen rivals
    marked: Floats | None = None  # (sound, 3)
    mark_sigmas_m: Floats | float = MARK_SIGMA_M  # along x, y and z

    @classmethod
    def start(cls, survey: Survey, tapes: list[Tape], marks: Floats | None) -> "Layout":
        """At the rig file's poses, using directions alone."""
        places = np.tile(survey.centres.mean(axis=0) + 0.5, (len(survey.sightings), 1))
        shared, pairs = np.zeros(len(survey.sigmas)), np.zeros(len(survey.pairs), bool)
        paths_m = survey.sightings.paths_m[:, :, 0]
        priors = survey.sigmas.copy()
        survey.unknowns(priors).height[:] *= marks is None
        return cls(survey, tapes, marks, shared, priors, places, pairs, paths_m=paths_m)

    def copy(self) -> "Layout":
        """One that can be fitted without changing this one."""
        return replace(
            self, shared=self.shared.copy(), priors=self.priors.copy(), scales=self.scales.copy()
        )

    def tighten(self, slack: float, path_slack_m: float = 0.0) -> None:
        """Place the sounds afresh and solve. With no slack, also learn how noisy the rows are."""
        self.slack, self.path_slack_m = slack, path_slack_m
        self.reseed()
        self.solve(12 if slack else 30)
        if not slack and not path_slack_m:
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
        """Of `shared`."""
        return self.bundle().covariance(self.shared, self.places)

    def bring_in_paths(self) -> None:
        """Tighten the paths by degrees, since they are far sharper than the fit so far."""
        for share in (0.04, 0.012, 0.004, 0.0):
            self.tighten(0.0, share * self.survey.span_m)

    def sigmas(self) -> Floats:
        """(sound, row) of the measurements."""
        survey = self.survey
        directions = np.hypot(survey.bearing_sigmas * self.scales[0], self.slack)
        # Pairs are not independent: K parts have K - 1 delays between them.
        paths = survey.sightings.path_sigmas_m * np.sqrt(len(survey.owners) / 2)
        paths = np.hypot(paths * self.scales[2 - survey.one_clock], self.path_slack_m)
        return np.hstack([directions, np.where(self.pairs, paths, np.inf)])

    def weights(self) -> Floats:
        """(sound,) that count the sounds from one place as few."""
        return shares(self.survey.bearings, _SAME_PLACE)

    def misfits(self, shared: Floats, places: Floats) -> Floats:
        """(sound, row): measured less foreseen."""
        directions, paths = self.survey.foresee(shared, places)
        paths = paths + self.survey.clock_paths(shared)
        return np.concatenate([self.survey.bearings - directions, self.paths_m - paths], axis=-1)

    def inliers(self) -> Bools:
        """(sound, row): measured, and near enough to the fit."""
        sigmas = self.sigmas()
        near = np.abs(self.misfits(self.shared, self.places)) < _OUTLIER * sigmas
        return np.asarray(near & np.isfinite(sigmas))

    def taped(self, shared: Floats) -> Floats:
        """The distances that `tapes` span."""
        centres = self.survey.moved_centres(shared)
        return np.array([np.linalg.norm(centres[t.first] - centres[t.second]) for t in self.tapes])

    def bundle(self) -> Bundle:
        """The problem as it now stands."""
        survey, precisions, marked = self.survey, 1 / self.sigmas(), self.marked
        weights = self.weights()[:, None]
        middle, reach_m = survey.centres.mean(axis=0)[:2], survey.span_m + 5
        metres = np.array([tape.metres for tape in self.tapes])
        play = (
            np.array([tape.sigma_m for tape in self.tapes]) if self.taut else _LOOSE_TAPE * metres
        )
        free = np.flatnonzero(self.priors)
        sigmas = self.priors[free]

        def errors(shared: Floats, places: Floats) -> Floats:
            raised = places - survey.unknowns(shared).height[..., None] * [0, 0, 1]
            if marked is None:
                bounds = np.zeros_like(raised)
                out_m = np.linalg.norm(places[..., :2] - middle, axis=-1)
                bounds[..., 0] = np.maximum(out_m - reach_m, 0)
                bounds[..., 2] = softened((raised[..., 2] - survey.height_m) / survey.own_height_m)
            else:
                bounds = (raised - marked) / self.mark_sigmas_m
            measured = softened(self.misfits(shared, places) * precisions)
            return np.asarray(np.concatenate([measured, bounds], axis=-1) * weights)

        def priors(shared: Floats) -> Floats:
            return np.concatenate([shared[free] / sigmas, (self.taped(shared) - metres) / play])

        return Bundle(errors, priors, free, vectorized=True)

    def reseed(self) -> None:
        """Move each sound to the best of all places, and take the rival paths that suit it."""
        survey, sightings, rows = self.survey, self.survey.sightings, len(self.survey.row_parts)
        grid, oddness = survey.candidates(self.shared)
        if self.marks is not None:
            grid, oddness = self.marks, np.zeros(len(self.marks))
        directions, paths = survey.foresee(self.shared, grid)
        sigmas, rivals = (
            self.sigmas(),
            sightings.paths_m - survey.clock_paths(self.shared)[..., None],
        )
        sigmas[:, :rows] = np.hypot(sigmas[:, :rows], 0.02)
        sigmas[:, rows:] = np.hypot(sigmas[:, rows:], 0.02 * survey.span_m)
        seeds, chosen = np.zeros((2, len(sightings), 3)), np.zeros((2, *self.paths_m.shape), int)
        for sound in range(len(sightings)):
            costs = oddness + _cost((directions - survey.bearings[sound]) / sigmas[sound, :rows])
            near = np.argsort(costs)[:200]
            errors = (paths[near, :, None] - rivals[sound]) / sigmas[sound, rows:, None]
            each = softened(errors) ** 2 - 2 * sightings.merits[sound] * self.pairs[:, None]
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
        kept = np.abs(sightings.paths_m - self.paths_m[..., None]).argmin(axis=2)
        tries = [
            self._try(*start) for start in zip([self.places, *seeds], [kept, *chosen], strict=True)
        ]
        costs, places, paths_m = (np.array(column) for column in zip(*tries, strict=True))
        winners = costs.argmin(axis=0), np.arange(len(sightings))
        self.places, self.paths_m = places[winners], paths_m[winners]

    def _beside(self, places: Floats, place: Floats) -> Bools:
        offsets = [where - self.survey.centres.mean(axis=0) for where in (places, place)]
        if self.survey.span_m > 2:
            return np.asarray(np.linalg.norm(places - place, axis=1) < 0.6)
        return np.asarray(
            np.abs(np.angle((offsets[0] @ [1, 1j, 0]) / (offsets[1] @ [1, 1j, 0]))) < 0.3
        )

    def _try(self, places: Floats, chosen: Floats) -> tuple[Floats, Floats, Floats]:
        sightings = self.survey.sightings
        self.paths_m, merits = (
            np.take_along_axis(table, chosen[..., None].astype(int), axis=2)[..., 0]
            for table in (sightings.paths_m, sightings.merits)
        )
        bundle = self.bundle()
        places = bundle.place(self.shared, places)
        costs = np.sum(bundle.errors(self.shared, places) ** 2, axis=1) - 2 * merits @ self.pairs
        return costs + self.survey.oddness(places), places, self.paths_m

    def rescale(self) -> None:
        """Learn from the residuals how noisy each kind of row is."""
        sigmas = self.sigmas()
        errors = self.misfits(self.shared, self.places) / sigmas
        freedom = self.bundle().freedom(self.shared, self.places)[:, :-3]
        kinds = np.concatenate([0 * self.survey.row_parts, 2 - self.survey.one_clock])
        for kind in range(3):
            # Rivals that are echoes say nothing of how well a direct path is timed.
            rows = np.isfinite(sigmas) & (kinds == kind) & (np.abs(errors) < 30)
            scale = self.scales[kind] * spread(errors[rows], freedom[rows])
            self.scales[kind] = max(scale, _LEAST_SCALE)


def _cost(errors: Floats) -> Floats:
    return np.asarray(np.sum(softened(errors) ** 2, axis=-1))
