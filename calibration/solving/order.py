"""Which microphone each channel carries, from claps at a few places that were visited in order."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.rig.load import rotation
from hearwhere.edge.rig.model import Array
from hearwhere.edge.rig.shape import distances

_TURNS_DEG = sorted(range(-175, 181, 5), key=abs)
# The gain in agreement for which a turn is believed: about 23 degrees, or 32 from two places.
# Anything less could be a careless stance.
_BETTER, _BETTER_FROM_TWO = 0.08, 0.16
_KEPT = 0.01  # breaks the tie when a missing microphone could be at either end


@dataclass(frozen=True)
class Order:
    """The best match of channels to microphones."""

    mics: Ints  # those that have a channel, ascending
    channels: Ints  # for each, a column of the leads
    turn_deg: float
    agreement: float  # of the leads with those predicted: 1 at best
    misfit: float  # what no place of the claps explains, over the closest gap


def visits(patterns: Floats, count: int) -> list[slice]:
    """Cut claps (clap, _) into `count` runs, each as alike as can be. Strays weigh little."""
    apart = np.linalg.norm(patterns[:, None] - patterns, axis=2)
    sums = np.vstack([np.zeros(len(apart)), np.cumsum(apart, axis=0)])
    costs, cuts = np.full((count + 1, len(apart) + 1), np.inf), {}
    costs[0, 0] = 0
    for end in range(1, len(apart) + 1):
        # A run costs its claps' distances from the best clap to stand for it.
        runs = (sums[end] - sums[:end]).min(axis=1) + 0.1 * apart.mean() / (end - np.arange(end))
        for run in range(count):
            cuts[run, end] = int(np.argmin(costs[run, :end] + runs))
            costs[run + 1, end] = np.min(costs[run, :end] + runs)
    spans, end = [], len(apart)
    for run in reversed(range(count)):
        spans.append(slice(cuts[run, end], end))
        end = cuts[run, end]
    return spans[::-1]


def find_order(array: Array, places: Floats, leads: Floats, believed: Ints) -> Order:
    """`leads` (place, channel) are in metres. `believed` is each channel's microphone, or -1."""

    def best(turn_deg: float) -> Order:
        mics = (array.mics - array.centre) @ rotation(turn_deg).T + array.centre
        predicted = -np.linalg.norm(places[:, None] - mics, axis=2)
        # With as many channels as microphones, no common offset changes the assignment.
        anchors = range(len(mics)) if leads.shape[1] != len(mics) else [0]
        found = []
        for anchor in anchors:
            errors = (predicted - predicted[:, [anchor]])[..., None] - (leads - leads[:, [0]])[
                :, None
            ]
            rows, columns = linear_sum_assignment(np.sum(errors**2, axis=0))
            ours, theirs = _centred(predicted[:, rows]), _centred(leads[:, columns])
            agreement = np.sum(ours * theirs) / (
                np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-12
            )
            agreement += _KEPT * np.sum(believed[columns] == rows) * (len(anchors) > 1)
            found.append((agreement, rows, columns, ours, theirs))
        agreement, rows, columns, ours, theirs = max(found, key=lambda fit: fit[0])
        return Order(rows, columns, turn_deg, float(agreement), _misfit(mics[rows], ours, theirs))

    orders, better = [best(0.0)], _BETTER if len(places) > 2 else _BETTER_FROM_TWO
    if orders[0].agreement < 1 - better:
        orders += [best(turn) for turn in _TURNS_DEG[1:]]
    turned = max(orders, key=lambda order: order.agreement - 5e-5 * abs(order.turn_deg))
    return turned if turned.agreement > orders[0].agreement + better else orders[0]


def _centred(leads: Floats) -> Floats:
    return np.asarray(leads - leads.mean(axis=1, keepdims=True))


def _misfit(mics: Floats, predicted: Floats, leads: Floats) -> float:
    centred, closest = mics - mics.mean(axis=0), np.sort(distances(mics), axis=1)[:, 1].min()
    errors = []
    for near, heard in zip(predicted, leads, strict=True):
        wave = np.column_stack([centred, near]) if len(mics) > 6 else centred
        errors.append(heard - wave @ np.linalg.lstsq(wave, heard, rcond=0.02)[0])
    return float(np.sqrt(np.mean(np.square(errors))) / closest)
