"""The two kernels that we keep in place of a library's, timed beside it as a live step calls them.

Each call follows a step's sleep, and so finds the processor's caches cold.
"""

import time
from collections.abc import Callable
from functools import partial

import click
import numpy as np
import scipy.fft
import timing

from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.features.covariance import covariances, principal_vectors
from hearwhere.edge.features.direct_path import BINS, FRAME, FRAMES
from hearwhere.edge.features.short_fft import real_fft, twiddles
from hearwhere.edge.methods import narrowband

Call = Callable[[], object]

_CALLS = 15


def _ffts(mics: int) -> tuple[Call, Call]:
    frames = np.random.default_rng(0).standard_normal((mics, FRAMES, FRAME), np.float32)
    stft = np.empty((2, mics, FRAMES, BINS), np.float32)

    def library() -> None:
        spectra = scipy.fft.rfft(frames)[..., :BINS]
        stft[0], stft[1] = spectra.real, spectra.imag

    return partial(real_fft, frames, twiddles(FRAME), stft), library


def _eigenvectors(mics: int) -> tuple[Call, Call]:
    shape = mics, 8, narrowband.END_BIN - narrowband.FIRST_BIN, 2
    spectra = np.random.default_rng(0).standard_normal(shape) @ [1, 1j]
    matrices = covariances(spectra.astype(np.complex64))
    stacked = (matrices[0] + 1j * matrices[1]).transpose(2, 0, 1).copy()
    return partial(principal_vectors, matrices), partial(np.linalg.eigh, stacked)


def _live_us(call: Call) -> float:
    costs = []
    for _ in range(_CALLS):
        time.sleep(STEP_S)
        costs.append(timing.call_cpu_s(call))
    return 1e6 * float(np.median(costs))


@click.command(help=__doc__)
@timing.rounds_option
def main(rounds: int) -> None:
    rows = []
    for name, calls in (("short FFTs", _ffts), ("principal eigenvectors", _eigenvectors)):
        for mics in (4, 12):
            ours, library = (partial(_live_us, call) for call in calls(mics))
            found = timing.interleaved({"ours": ours, "library": library}, rounds)
            rows.append(
                {
                    "kernel": name,
                    "microphones": mics,
                    "ours, µs": timing.spread(found["ours"], ".0f"),
                    "the library's over ours": timing.spread(
                        found["library"] / found["ours"], ".1f"
                    ),
                }
            )
    timing.print_table(f"CPU for one step: median (range) of {rounds} rounds", rows)


if __name__ == "__main__":
    main()
