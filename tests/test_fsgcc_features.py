"""The GCC and FS-GCC kernels against plain NumPy, and against delays that are known."""

from dataclasses import replace

import numpy as np
import pytest
from physics import at, hiss, propagate

from hearwhere.edge.features import fsgcc, gcc
from hearwhere.edge.features.fsgcc import Bands
from hearwhere.edge.features.low_rank import band_weights, rank_one
from hearwhere.edge.features.pairs import (
    INPUT_SHAPE,
    MAX_PAIRS,
    TILE,
    PairFrontEnd,
    all_pairs,
    choose_pairs,
)

PAPER = Bands(2048, 128, 29, 32, 160)
RNG = np.random.default_rng


def complex_noise(shape, seed=0):
    return (RNG(seed).standard_normal((*shape, 2)) @ [1, 1j]).astype(np.complex64)


def delayed(bands, delay):
    """The cross-spectrum of a pair whose first microphone is `delay` samples late."""
    return np.exp(-2j * np.pi * np.fft.rfftfreq(bands.frame) * delay).astype(np.complex64)


def equation_8(bands, cross):
    two_sided = np.concatenate([cross, cross[-2:0:-1].conj()])
    window = np.zeros(bands.frame)
    window[: bands.width] = np.hanning(bands.width + 1)[:-1]
    window = np.roll(window, -bands.width // 2)
    rows = [np.fft.ifft(np.roll(two_sided, -n * bands.hop) * window) for n in range(bands.count)]
    return np.array(rows)[:, bands.lags] / window.mean()


@pytest.mark.parametrize("phat", [gcc.phat, gcc.phat.py_func])
@pytest.mark.parametrize("pool", [1, 3])
def test_phat_is_the_phase_of_the_summed_cross_spectrum(phat, pool):
    spectra, pairs = complex_noise((4, 6, 9)), np.array([[0, 1], [3, 1]])
    cross = (spectra[pairs[:, 0]] * spectra[pairs[:, 1]].conj()).reshape(2, -1, pool, 9).sum(axis=2)
    np.testing.assert_allclose(phat(spectra, pairs, pool), cross / np.abs(cross), atol=1e-4)


def test_phat_does_not_raise_silence_or_rounding_errors():
    spectra = complex_noise((2, 1, 64))
    spectra[..., 32:] *= 1e-6
    sizes = np.abs(gcc.phat(spectra, all_pairs(2), 1))[0, 0]
    assert sizes[:32].min() > 0.99 and sizes[32:].max() < 0.01
    assert not gcc.phat(0 * spectra, all_pairs(2), 1).any()


def test_a_correlation_peaks_at_one_at_a_fractional_delay():
    curve = gcc.correlate(delayed(PAPER, -2.25), reach=40, fine=8)
    assert curve.argmax() - 40 == -18
    assert curve.max() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("interpolate", [gcc.interpolate, gcc.interpolate.py_func])
def test_interpolation_is_exact_for_a_parabola_and_holds_at_the_ends(interpolate):
    parabola = np.polynomial.Polynomial([1, 2, -0.3])
    places, out = np.append(RNG(0).uniform(1, 8, 20), [-3, 12]), np.empty(22)
    interpolate(parabola(np.arange(10.0)), places, out)
    np.testing.assert_allclose(out, parabola(places.clip(0, 9)), atol=1e-9)


@pytest.mark.parametrize("bands", [PAPER, TILE, replace(PAPER, count=3, columns=2048)])
def test_the_matrix_is_equation_8(bands):
    crosses = complex_noise((2, 3, bands.frame // 2 + 1))
    expected = [[equation_8(bands, cross) for cross in own] for own in crosses]
    np.testing.assert_allclose(bands.matrices(crosses), expected, atol=1e-5)


def test_the_matrix_kernel_stays_in_bounds_past_both_ends_of_the_spectrum(monkeypatch):
    monkeypatch.setattr(fsgcc, "_slide", fsgcc._slide.py_func)
    bands, cross = Bands(64, 16, 7, 6, 10, stride=3), complex_noise((33,))
    np.testing.assert_allclose(bands.matrices(cross), equation_8(bands, cross), atol=1e-5)
    with pytest.raises(ValueError, match="32 bins"):
        bands.matrices(cross[1:])


def test_a_lone_delay_gives_the_same_envelope_in_every_band():
    sizes = np.abs(PAPER.matrices(delayed(PAPER, 37)))
    assert set(PAPER.lags[sizes.argmax(axis=1)]) == {37}
    np.testing.assert_allclose(sizes, [PAPER.envelopes(np.array(37))] * 32, atol=1e-4)


def test_weighting_bins_is_weighting_the_complex_bands_on_their_carriers():
    bands, weights = replace(TILE, stride=1), RNG(1).random(32)
    cross = complex_noise((513,))
    cross[[0, -1]] = 0
    carriers = np.exp(2j * np.pi * np.outer(np.arange(32) * bands.hop, bands.lags) / bands.frame)
    summed = weights @ (bands.matrices(cross) * carriers).real
    weighted = gcc.correlate(cross * (weights @ bands.spread), 32)[:-1]
    np.testing.assert_allclose(weighted, summed * 2 * bands.hop / bands.frame, atol=1e-5)


def test_rank_one_is_the_first_singular_vectors_whatever_each_bands_phase():
    matrix = complex_noise((5, 11))
    left, values, right = np.linalg.svd(matrix)
    peak = right[0, np.abs(right[0]).argmax()]
    expected = values[0] * np.outer(np.abs(left[:, 0]), (right[0] * abs(peak) / peak).real)
    turned = matrix * np.exp(1j * np.arange(5))[:, None]
    np.testing.assert_allclose(rank_one(np.stack([matrix, turned])), [expected] * 2, atol=1e-4)


def test_band_weights_tell_clean_bands_from_noise_and_from_silence():
    cross = delayed(PAPER, 20)
    cross[300:] = np.exp(2j * np.pi * RNG(0).random(725))
    cross[800:] = 0
    weights = band_weights(PAPER, cross)[:, 0]
    np.testing.assert_allclose(weights[:8], 1, atol=0.03)
    assert weights[13:25].max() < 0.1
    assert not weights[30:].any()


def test_a_wide_pair_is_tiled_in_order_and_a_new_sound_rises():
    mics, source = np.array([[0, 2.0, 0], [0, -2.0, 0]]), at(-70, 5.0)
    sound = hiss(4096, 0.1) * (np.arange(4096) > 2048)
    audio = (propagate(sound, source, mics) + hiss((2, 4096), seed=2)).astype(np.float32)
    front = PairFrontEnd(mics, all_pairs(2), 343.2)
    _, quiet, onset, steady = (front(s.copy())[0] for s in np.split(audio, 4, axis=1))
    assert (quiet.audible, steady.audible) == (False, True)
    assert onset.rises.mean() > 0.9 > 0.5 > quiet.rises.mean()
    tiles = steady.tiles()
    assert tiles.shape == (2, *INPUT_SHAPE)
    delay = -np.diff(np.linalg.norm(mics - source, axis=1))[0] / 343.2 * 16_000
    peak = steady.bands.lags[np.hstack(list(tiles[:, 0, 0])).mean(axis=0).argmax()]
    assert peak == pytest.approx(delay, abs=2.5)


@pytest.mark.parametrize("count", [7, 16, 32])
def test_many_microphones_get_a_bounded_and_varied_set_of_pairs(count):
    pairs = choose_pairs(np.outer(np.arange(count), [0, 0.01, 0]))
    assert len({tuple(pair) for pair in pairs}) == MAX_PAIRS
    assert len(np.unique(pairs)) >= 0.75 * count
    assert np.ptp(pairs, axis=1).max() == count - 1 and np.ptp(pairs, axis=1).min() == 1
