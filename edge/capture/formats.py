"""ALSA's sample formats, as floats with full scale 1."""

from collections.abc import Callable

import numpy as np

from hearwhere.edge.conventions import Floats, Ints


def _scaled(integers: Ints, bits: int) -> Floats:
    return np.asarray(integers.astype(np.float32) * np.float32(2.0 ** (1 - bits)))


def _packed_24(data: bytes) -> Floats:
    padded = np.zeros((len(data) // 3, 4), np.uint8)
    padded[:, 1:] = np.frombuffer(data, np.uint8).reshape(-1, 3)
    return _scaled(padded.view("<i4").ravel(), 32)


# In order of preference, for a device that offers several.
DECODERS: dict[str, Callable[[bytes], Floats]] = {
    "S32_LE": lambda data: _scaled(np.frombuffer(data, "<i4"), 32),
    "S24_3LE": _packed_24,
    # The top byte is padding, which some drivers leave at zero for negative samples.
    "S24_LE": lambda data: _scaled(np.frombuffer(data, "<i4") << 8, 32),
    "FLOAT_LE": lambda data: np.frombuffer(data, "<f4"),
    "S16_LE": lambda data: _scaled(np.frombuffer(data, "<i2"), 16),
}
