"""Fitting the tracker's parameters by CMA-ES (Hansen and Ostermeier, 2001)."""

from collections.abc import Callable, Mapping

import cma
import numpy as np
from tqdm import tqdm

from hearwhere.edge.conventions import Floats
from hearwhere.edge.tracking.parameters import PARAMETERS, parameter_record
from hearwhere.train.tracker.cost import WEIGHTS, example_costs
from hearwhere.train.tracker.examples import Example

Values = Mapping[str, float]

_NAMES = [parameter.name for parameter in PARAMETERS]
_LOW, _HIGH = np.log([(parameter.low, parameter.high) for parameter in PARAMETERS]).T
_FIRST_STEP = 0.08  # of each parameter's range, on a log scale
_SLIGHT = 0.02  # a cost for each step, under which a set has nothing worth gaining


def set_costs(examples: list[Example], values: Values) -> Floats:
    """Each term's mean over a set's steps."""
    record = parameter_record(values)
    totals = np.sum([example_costs(example, record) for example in examples], axis=0)
    return np.asarray(totals / sum(len(example.peaks) for example in examples))


def total_cost(sets: list[list[Example]], values: Values) -> float:
    """A geometric mean, so that a share gained on a hard set is worth the same on an easy one."""
    costs = np.array([set_costs(examples, values) @ WEIGHTS for examples in sets])
    return float(np.exp(np.log(costs + _SLIGHT).mean()))


def fit_parameters(
    sets: list[list[Example]], start: Values, trials: int, seed: int, keep: Callable[[Values], None]
) -> None:
    """Try `trials` sets of parameters, and `keep` each that is the best so far."""
    scaled = (np.log([start[name] for name in _NAMES]) - _LOW) / (_HIGH - _LOW)
    options = {"bounds": [0, 1], "seed": seed + 1, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.clip(scaled, 0.001, 0.999), _FIRST_STEP, options)
    least = total_cost(sets, start)
    keep(start)
    with tqdm(total=trials, desc="fitting", mininterval=5) as progress:
        while search.countevals < trials:
            candidates = search.ask()
            search.tell(candidates, [total_cost(sets, _values(own)) for own in candidates])
            # The centre of the search generalizes better than its luckiest candidate.
            centre = _values(search.result.xfavorite)
            if (cost := total_cost(sets, centre)) < least:
                least = cost
                keep(centre)
            progress.set_postfix(cost=f"{least:.4f}", refresh=False)
            progress.update(len(candidates))


def _values(scaled: Floats) -> dict[str, float]:
    values = np.exp(_LOW + np.asarray(scaled) * (_HIGH - _LOW))
    return {name: float(f"{value:.3g}") for name, value in zip(_NAMES, values, strict=True)}
