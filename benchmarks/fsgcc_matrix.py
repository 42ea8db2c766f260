"""CPU time of the FS-GCC matrix beside its NumPy statement, which is one inverse FFT a band."""

from collections.abc import Callable
from dataclasses import replace

import click
import numpy as np
import timing

from hearwhere.edge.conventions import Complexes
from hearwhere.edge.features.fsgcc import Bands
from hearwhere.edge.features.pairs import TILE
from hearwhere.train.fsgcc.paper_scenes import BANDS

_FRAMES = 200
_SHAPES = {
    "the paper's experiment": BANDS,
    "a pair up to 2.4 m, at run time": TILE,
    "a pair of 10 m, at run time": replace(TILE, columns=4 * TILE.columns),
}


@click.command(help=__doc__)
@timing.rounds_option
def main(rounds: int) -> None:
    rows = [{"matrix": name} | _compare(bands, rounds) for name, bands in _SHAPES.items()]
    timing.print_table(f"CPU µs a matrix, one a call: median (range) of {rounds} rounds", rows)


def statement(bands: Bands) -> Callable[[Complexes], Complexes]:
    """Equations 8 and 9 in single precision, with all that is constant worked out beforehand."""
    bins = np.arange(bands.frame)
    offsets = np.minimum(bins, bands.frame - bins)
    hann = (1 + np.cos(2 * np.pi * offsets / bands.width)) * (offsets < bands.width / 2)
    window = (hann * bands.frame / bands.width).astype(np.float32)
    slid = (bins + bands.hop * np.arange(bands.count)[:, None]) % bands.frame

    def matrix(cross: Complexes) -> Complexes:
        two_sided = np.concatenate([cross, cross[-2:0:-1].conj()])
        return np.fft.ifft(two_sided[slid] * window)[:, bands.lags]

    return matrix


def _compare(bands: Bands, rounds: int) -> dict[str, str]:
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (_FRAMES, bands.frame // 2 + 1))
    crosses, plain = np.exp(1j * phases).astype(np.complex64), statement(bands)
    np.testing.assert_allclose(bands.matrices(crosses[0]), plain(crosses[0]), atol=1e-5)

    def timed(matrix: Callable[[Complexes], Complexes]) -> Callable[[], float]:
        def work() -> None:
            for cross in crosses:
                matrix(cross)

        return lambda: 1e6 * timing.call_cpu_s(work) / _FRAMES

    found = timing.interleaved({"ours": timed(bands.matrices), "numpy": timed(plain)}, rounds)
    return {
        "bands x lags": f"{bands.count} x {bands.columns}",
        "ours": timing.spread(found["ours"], ".0f"),
        "NumPy": timing.spread(found["numpy"], ".0f"),
        "times as fast": timing.spread(found["numpy"] / found["ours"], ".1f"),
    }


if __name__ == "__main__":
    main()
