"""Telling an angle that was given in radians where degrees are asked for."""

import math

# The more decimals agree, the finer the angles that can be told from chance.
_STEPS_DEG = {2: 90, 3: 15, 4: 5}
_MOST_DECIMALS = 6  # as far as single precision goes


def plain_radians(value: float, least_decimals: int = 2) -> int | None:
    """The degrees that `value` is in radians to its last decimal, as 90 for 1.5708; else None."""
    decimals = next((n for n in range(_MOST_DECIMALS) if round(value, n) == value), _MOST_DECIMALS)
    if decimals < least_decimals or not 0.01 < abs(value) < math.tau + 0.01:
        return None
    step = _STEPS_DEG[min(decimals, max(_STEPS_DEG))]
    degrees = step * round(math.degrees(value) / step)
    # People both round and cut off: pi is 3.1416 or 3.1415.
    exact, scale = math.radians(degrees), 10**decimals
    typed = round(exact * scale), math.trunc(exact * scale)
    return degrees if degrees and round(value * scale) in typed else None
