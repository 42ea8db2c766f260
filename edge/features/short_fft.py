"""Many short real FFTs side by side, straight into real and imaginary planes.

NumPy's and SciPy's would add much to a live step, as `benchmarks/own_kernels.py` shows.
Here each butterfly is a loop over all the frames, which vectorizes on any processor.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.jit import kernel

_MICS_AT_ONCE = 4  # so that the work stays in the first-level cache


def twiddles(length: int) -> Floats:
    """(re/im, bin) for frames whose length is a power of two."""
    turns = np.exp(-2j * np.pi * np.arange(length // 2) / length)
    return np.array([turns.real, turns.imag], np.float32)


@kernel
def real_fft(frames: Floats, turns: Floats, stft: Floats) -> None:
    """Fill stft (re/im, mic, frame, bin) from frames (mic, frame, sample), less the last bin."""
    for first in range(0, len(frames), _MICS_AT_ONCE):
        end = first + _MICS_AT_ONCE
        _transform(frames[first:end], turns, stft[0][first:end], stft[1][first:end])


@kernel
def _transform(frames: Floats, turns: Floats, real: Floats, imaginary: Floats) -> None:
    """Even and odd samples make one complex signal of half the length, for Stockham's radix 2."""
    bins = turns.shape[1]
    lanes = frames.size // (2 * bins)
    now, then = np.empty((2, bins * lanes), np.float32), np.empty((2, bins * lanes), np.float32)
    samples = frames.reshape(lanes, 2 * bins)
    for n in range(2 * bins):
        row = now[n % 2, n // 2 * lanes :]
        for lane in range(lanes):
            row[lane] = samples[lane, n]
    half, run = bins // 2, lanes
    while half:
        for pair in range(half):
            a, b, out = pair * run, (pair + half) * run, 2 * pair * run
            cos, sin = turns[0, pair * bins // half], turns[1, pair * bins // half]
            a_re, a_im, b_re, b_im = now[0, a:], now[1, a:], now[0, b:], now[1, b:]
            sum_re, sum_im = then[0, out:], then[1, out:]
            diff_re, diff_im = then[0, out + run :], then[1, out + run :]
            for n in range(run):
                re, im = a_re[n] - b_re[n], a_im[n] - b_im[n]
                sum_re[n], sum_im[n] = a_re[n] + b_re[n], a_im[n] + b_im[n]
                diff_re[n], diff_im[n] = re * cos - im * sin, re * sin + im * cos
        now, then, half, run = then, now, half // 2, 2 * run
    _untangle(now, turns, then)
    for part, plane in enumerate((real, imaginary)):
        source, target = then[part].reshape(bins, lanes), plane.reshape(lanes, bins)
        for lane in range(lanes):
            for k in range(bins):
                target[lane, k] = source[k, lane]


@kernel
def _untangle(packed: Floats, turns: Floats, out: Floats) -> None:
    """The real signal's spectrum, from that of its even samples plus j times its odd ones."""
    bins = turns.shape[1]
    lanes, half = packed.shape[1] // bins, np.float32(0.5)
    for k in range(bins):
        here, there, cos, sin = k * lanes, -k % bins * lanes, turns[0, k], turns[1, k]
        a_re, a_im = packed[0, here:], packed[1, here:]
        b_re, b_im = packed[0, there:], packed[1, there:]
        re, im = out[0, here:], out[1, here:]
        for n in range(lanes):
            odd_re, odd_im = a_im[n] + b_im[n], b_re[n] - a_re[n]
            re[n] = half * (a_re[n] + b_re[n] + odd_re * cos - odd_im * sin)
            im[n] = half * (a_im[n] - b_im[n] + odd_re * sin + odd_im * cos)
