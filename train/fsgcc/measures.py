"""The measures of section 4.1 of the CNN FS-GCC paper. Delays are in samples at 44.1 kHz."""

from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import Floats, Ints

CORRELATION_TIMES = (12, 30)  # the range that the paper gives for its speech
ESTIMATE = np.dtype([("error", np.float32), ("anomalous", np.bool_), ("peak_snr_db", np.float32)])


@dataclass(frozen=True)
class Measures:
    """All but the first are over the estimates that are not anomalies, and NaN without any."""

    anomalies_percent: float
    peak_snr_db: float
    mae_samples: float
    sdae_samples: float


def correlation_time(signal: Floats) -> int:
    """The width of the autocorrelation's main lobe at -3 dB, kept within the paper's range."""
    lags = range(CORRELATION_TIMES[1] // 2 + 1)
    lobe = np.array([signal[lag:] @ signal[: len(signal) - lag] for lag in lags])
    half_width = np.cumprod(lobe >= lobe[0] / np.sqrt(2)).sum()
    return int(np.clip(2 * half_width - 1, *CORRELATION_TIMES))


def estimate(curves: Floats, lags: Ints, delay: float, correlation_samples: float) -> np.ndarray:
    """An `ESTIMATE` from the peak of each of `curves` (frame, lag), given the true `delay`.

    Peak SNR is the peak's square over the mean square outside one correlation time about it.
    """
    found = lags[curves.argmax(axis=1)]
    outside = np.abs(lags - found[:, None]) > correlation_samples / 2
    floor = (np.square(curves) * outside).sum(axis=1) / outside.sum(axis=1)
    estimates = np.zeros(len(curves), ESTIMATE)
    estimates["error"] = np.abs(found - delay)
    estimates["anomalous"] = estimates["error"] > correlation_samples / 2
    estimates["peak_snr_db"] = 10 * np.log10((curves.max(axis=1) ** 2 + 1e-12) / (floor + 1e-12))
    return estimates


def measure(estimates: np.ndarray) -> Measures:
    """Sum up some `ESTIMATE`s."""
    rest = estimates[~estimates["anomalous"]]
    if len(rest) == 0:
        return Measures(100.0, np.nan, np.nan, np.nan)
    return Measures(
        anomalies_percent=100 * float(estimates["anomalous"].mean()),
        peak_snr_db=float(rest["peak_snr_db"].mean()),
        mae_samples=float(rest["error"].mean()),
        sdae_samples=float(rest["error"].std()),
    )
