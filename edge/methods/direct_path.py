"""The default method: a small network picks the bins that hold direct sound, and those vote.

Geometry stays outside the network, so one model serves any array in any room.
"""

from collections.abc import Callable

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features import steering
from hearwhere.edge.features.direct_path import SETTINGS, STEERED_BINS, FrontEnd
from hearwhere.edge.features.grid import direction_grid
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import load_model
from hearwhere.edge.methods.base import Listener, Method, Options, Votes
from hearwhere.edge.methods.error_model import model_errors
from hearwhere.edge.rig.model import Part, Rig

LEAST_LOG_WEIGHT = -4.0
_BESIDE = 0.3


class WeightedBins(Listener):
    """`weigh` maps the front end's output to (1, log weight/log sharpness, frame, bin)."""

    def __init__(
        self, part: Part, speed_of_sound: float, weigh: Callable[[Floats], Floats]
    ) -> None:
        self.grid = direction_grid(part.mics, part.facing)
        self._front = FrontEnd(part.mics, self.grid, speed_of_sound)
        self._mics, self._weigh = part.mics, weigh
        self._chosen = np.empty(STEERED_BINS, np.int64)
        self._scores = np.empty((STEERED_BINS, len(self.grid.points)), np.float32)

    def hear(self, samples: Floats) -> Votes:
        """See `Listener`."""
        front = self._front
        logs = self._weigh(front(samples))[0]
        count = steering.choose_bins(logs[0], front.loudness, LEAST_LOG_WEIGHT, self._chosen)
        chosen, scores = self._chosen[:count], self._scores[:count]
        if count == 0:
            return Votes(scores)
        steering.misfits(front.units, front.whitener.steering, chosen, scores)
        steering.weigh_misfits(logs, chosen, scores)
        return Votes(scores, *steering.describe_bins(front.parts, chosen))

    def restart(self) -> None:
        """See `Listener`."""
        self._front.restart()

    def forget(self, keep_steady: bool) -> None:
        """See `Listener`."""
        self._front.forget(keep_steady)

    def study(self, samples: Floats) -> None:
        """See `Listener`."""
        self._front.study(samples)

    def steadiness(self, point: Floats) -> float:
        """See `Listener`."""
        steps = _BESIDE * np.eye(3)[self.grid.acuity > 0]
        leads = self.grid.leads_m(self._mics, point + np.vstack([np.zeros(3), steps, -steps]))
        here, *beside = (self._front.background_from(own) for own in leads.T.copy())
        # A small array's beam is wide: a fan nearby has a large share here too.
        return here if here >= max(beside) else 0.0

    def only_background(self, votes: Votes, shares: Floats) -> bool:
        """See `Listener`."""
        return bool(shares @ self._front.at_floor[votes.bands] > 0.5 * shares.sum())

    def rewind(self) -> None:
        """See `Listener`."""
        self._front.rewind()


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    model = load_model(options.model, "direct-path", SETTINGS)
    network = open_backend(model, options.backend)
    return Method(
        listen=lambda part: WeightedBins(part, rig.speed_of_sound, network.infer),
        errors=model_errors(model),
        learns_background=True,
    )
