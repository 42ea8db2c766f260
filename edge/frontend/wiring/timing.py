"""The channel delays, or the order of channels, that best explain what an array heard."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.frontend.wiring.direct_sound import Arrivals
from hearwhere.edge.frontend.wiring.reverberation import Reverberation

_MOST_MOVES = 6
_LEVEL_COST, _SWAP_COST = 6.0, 4.0  # for each distinct delay after the first, and each further swap
_STARTS = 3

Cost = Callable[[Ints], Floats]


@dataclass(frozen=True)
class Explanation:
    """A wiring, with how much likelier it is than the rig's, and than any other, as 2 log."""

    wiring: Ints
    evidence: float
    margin: float
    misfit: float = 0.0  # the chi-square of the direct sound that it leaves


def best_delays(direct: Arrivals, room: Reverberation, unit: float, most: int) -> Explanation:
    """`wiring` is how late each channel is, from 0 to `most` device samples of length `unit`."""
    count = len(direct.mics)
    first, second = np.triu_indices(count, 1)
    table, pairs = room.delay_costs(unit * np.arange(-most, most + 1)), np.arange(len(first))

    def cost(delays: Ints) -> Floats:
        reverberant = table[pairs, delays[:, first] - delays[:, second] + most].sum(axis=1)
        levels = np.count_nonzero(np.diff(np.sort(delays)), axis=1)
        prior = _LEVEL_COST * np.maximum(levels - 1, 0)
        return np.asarray(
            reverberant + direct.misfit(direct.times - unit * delays[:, None]) + prior
        )

    def neighbours(delays: Ints) -> Ints:
        """One channel takes another's delay, or is moved by a sample."""
        values = [*np.unique(delays), delays + 1, delays - 1]
        moved = np.vstack([np.where(np.eye(count, dtype=bool), value, delays) for value in values])
        return np.asarray(np.minimum(moved - moved.min(axis=1, keepdims=True), most))

    # Each pair's own best delay, and what a plane wave leaves over, put the late channels last.
    lateness = np.zeros((count, count))
    lateness[first, second] = table.argmin(axis=1) - most
    orders = [(lateness - lateness.T).sum(axis=1), direct.residuals(direct.times).sum(axis=0)]
    ranks = np.argsort(np.argsort([*orders, np.arange(count), -np.arange(count)]))
    subsets = np.unique((ranks[:, None] >= np.arange(1, count)[:, None]).reshape(-1, count), axis=0)
    starts = np.vstack([subsets * delay for delay in range(1, most + 1)])
    explanation = _descend(np.zeros(count, int), starts, cost, neighbours)
    return _discounted(explanation, direct, direct.times - unit * explanation.wiring)


def best_order(direct: Arrivals, room: Reverberation) -> Explanation:
    """`wiring` is the channel that really carries each microphone."""
    count = len(direct.mics)
    first, second = np.triu_indices(count, 1)
    (table, kinds), pairs = room.order_costs(), np.arange(len(first))

    def cost(orders: Ints) -> Floats:
        places = np.argsort(orders)
        reverberant = table[pairs, kinds[places[:, first], places[:, second]]].sum(axis=1)
        prior = _SWAP_COST * np.maximum((orders != np.arange(count)).sum(axis=1) - 2, 0) / 2
        return np.asarray(
            reverberant + direct.misfit(direct.times[:, orders].swapaxes(0, 1)) + prior
        )

    def neighbours(order: Ints) -> Ints:
        swapped = np.tile(order, (len(pairs), 1))
        swapped[pairs, first], swapped[pairs, second] = order[second], order[first]
        return swapped

    explanation = _descend(np.arange(count), neighbours(np.arange(count)), cost, neighbours)
    return _discounted(explanation, direct, direct.times[:, explanation.wiring])


def _descend(
    sound: Ints, starts: Ints, cost: Cost, neighbours: Callable[[Ints], Ints]
) -> Explanation:
    """Steepest descent from the best of `starts`."""
    tried = np.vstack([sound, starts])
    costs = cost(tried)
    for _ in range(_MOST_MOVES):
        if (best := costs.argmin()) == 0:
            break
        nearby = neighbours(tried[best])
        tried, costs = np.vstack([tried, nearby]), np.concatenate([costs, cost(nearby)])
        if costs.min() > costs[best] - 1e-6:
            break
    best = costs.argmin()
    others = costs[(tried != tried[best]).any(axis=1)]
    return Explanation(tried[best], costs[0] - costs[best], others.min() - costs[best])


def _discounted(explanation: Explanation, direct: Arrivals, times: Floats) -> Explanation:
    """Where even the best wiring fits badly, the errors are larger than was assumed."""
    misfit = float(direct.misfit(times))
    scale = max(misfit / (direct.redundancy + 2), 1.0)
    evidence, margin = explanation.evidence / scale, explanation.margin / scale
    return Explanation(explanation.wiring, evidence, margin, misfit)
