"""Each kernel of the direct-path front end against a plain NumPy statement of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from physics import RATE, at, hiss, propagate

from hearwhere.edge.features import cues, short_fft, steering, whitening
from hearwhere.edge.features.background import Background, Steady, is_bare, learn, steadiness
from hearwhere.edge.features.direct_path import DirectPathFeatures
from hearwhere.edge.features.grid import Kind, direction_grid
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.features.whitening import Whitener
from hearwhere.edge.fusion.peaks import _row_maxima

MICS, FRAMES, BINS = 3, 16, 40
TRIANGLE = np.array([[0, 0, 0], [0.05, 0.01, 0], [0.01, 0.07, 0]])
WAVENUMBERS = np.linspace(0, 140, BINS)


def random_spectra(seed=0):
    return np.random.default_rng(seed).standard_normal((MICS, FRAMES, BINS, 2)) @ [1, 1j]


def planes(values):
    return np.array([values.real, values.imag], np.float32)


def joined(stft):
    return stft[0] + 1j * stft[1]


def power_of(spectra):
    return (np.abs(spectra) ** 2).mean(axis=0).astype(np.float32)


@pytest.mark.parametrize(("length", "hop"), [(128, 64), (512, 256), (2048, 512)])
def test_stft_matches_framing_the_whole_signal(length, hop):
    audio = hiss((MICS, 4096), 1).astype(np.float32)
    stft = Stft(MICS, length, hop)
    streamed = np.concatenate([stft(step.copy()) for step in np.split(audio, 4, axis=1)], axis=1)
    frames = np.lib.stride_tricks.sliding_window_view(audio, length, axis=1)[:, ::hop]
    expected = np.fft.rfft(frames * np.hanning(length + 1)[:-1])
    incomplete = length // hop - 1
    assert not streamed[:, :incomplete].any()
    assert_allclose(streamed[:, incomplete:], expected, atol=1e-3)


def test_stft_zeroes_frames_across_a_dropout_or_the_end():
    stft, audio = Stft(1, 128, 64), np.ones((1, 1024), np.float32)
    stft(audio)
    stft.restart()
    whole = stft(audio[:, :300].copy())[0, :, 0] != 0
    assert np.flatnonzero(whole).tolist() == [1, 2, 3]


@pytest.mark.parametrize("shape", [(4, 16, 128), (7, 5, 16), (1, 1, 512)])
def test_short_ffts_match_numpy(shape):
    frames = hiss(shape, 1).astype(np.float32)
    stft = np.zeros((2, *shape[:2], shape[2] // 2), np.float32)
    short_fft.real_fft(frames, short_fft.twiddles(shape[2]), stft)
    assert_allclose(joined(stft), np.fft.rfft(frames)[..., :-1], atol=1e-4)


def test_levels_and_normalize():
    spectra = random_spectra()
    stft, (power, magnitude, loudness) = planes(spectra), np.ones((3, FRAMES, BINS), "f4")
    cues.mean_levels(stft, power, magnitude)
    assert_allclose(power, power_of(spectra), rtol=1e-5)
    assert_allclose(magnitude, np.abs(spectra).mean(axis=0), rtol=1e-5)
    cues.normalize(stft, loudness)
    assert_allclose(joined(stft), spectra / np.linalg.norm(spectra, axis=0), atol=1e-5)
    assert_allclose(loudness, power_of(spectra) ** 0.25, rtol=1e-5)


def test_level_cues():
    rng = np.random.default_rng(0)
    loudness, power = rng.uniform(0.1, 2, (2, FRAMES, BINS)).astype(np.float32)
    magnitude = (np.sqrt(power) * rng.uniform(0.7, 0.99, power.shape)).astype(np.float32)
    floor, past = rng.random(BINS, np.float32), np.full((3, BINS), -1, np.float32)
    found = np.zeros((8, FRAMES, BINS), np.float32)
    cues.level_cues(loudness, power, magnitude, floor, past, found)

    def contrast(first, second):
        return np.tanh(np.log(first / second) / 2)

    peak = last = mean = loudness[0]
    for frame, now in enumerate(loudness):
        assert_allclose(found[:3, frame], contrast(now, np.array([peak, last, mean])), atol=1e-4)
        peak, last, mean = np.maximum(now, 0.965 * peak), now, 0.96 * mean + 0.04 * now
    assert_allclose(found[3], contrast(power**0.25, floor**0.25), atol=1e-4)
    assert_allclose(found[4], 2 * contrast(loudness, power**0.25), atol=1e-4)
    assert_allclose(found[7], 1 - 2 * (1 - magnitude**2 / power) ** 0.25, atol=1e-3)


def test_likeness_cues():
    normalized = random_spectra() / np.linalg.norm(random_spectra(), axis=0)
    before, found = planes(normalized[:, 5]), np.zeros((8, FRAMES, BINS), np.float32)
    cues.likeness_cues(planes(normalized), before, found)

    def likeness(first, second):
        return 1 - 2 * np.sqrt(1 - np.abs((first * second.conj()).sum(axis=0)) ** 2)

    earlier = np.concatenate([normalized[:, 5:6], normalized[:, :-1]], axis=1)
    assert_allclose(found[5], likeness(normalized, earlier), atol=1e-3)
    assert_allclose(
        found[6, :, :-1], likeness(normalized[..., :-1], normalized[..., 1:]), atol=1e-3
    )
    assert_allclose(joined(before), normalized[:, -1], atol=1e-6)


def learnt(steps):
    background = Background(MICS, WAVENUMBERS)
    for spectra in steps:
        learn(planes(spectra), power_of(spectra), *background.state)
    return background


def hermitian(background):
    lower = joined(background.covariance).transpose(2, 0, 1)
    return lower + np.tril(lower, -1).conj().swapaxes(1, 2)


def test_background_learns_only_from_quiet_steps():
    steps = [random_spectra(seed) * (9 if seed % 3 == 2 else 1) for seed in range(20)]
    floor, covariance = np.inf, np.zeros((BINS, MICS, MICS), complex)
    for spectra in steps:
        level = power_of(spectra).mean(axis=0)
        floor = np.minimum(floor, level)
        rate = (0.08 * (level <= 2.5 * floor))[:, None, None]
        power = np.trace(covariance, axis1=1, axis2=2).real / MICS
        shrink = np.minimum(1, 2.5 * floor / (power + 1e-30))[:, None, None]
        seen = np.einsum("mfk,nfk->kmn", spectra[:, 1::4], spectra[:, 1::4].conj()) / 4
        covariance = (1 - rate) * shrink * covariance + rate * seen
    background = learnt(steps)
    assert_allclose(background.floor, floor, rtol=1e-4)
    assert_allclose(hermitian(background), covariance, atol=1e-4)
    assert_allclose(background.mean_power, np.mean([power_of(s) for s in steps], (0, 1)), rtol=1e-4)


def test_the_floor_rises_to_a_sound_that_stays():
    background = learnt([random_spectra(seed) * (1 if seed < 5 else 10) for seed in range(80)])
    assert background.floor.min() > 100


def test_background_knows_where_it_comes_from():
    leads = TRIANGLE @ at(30, 1)
    wave = np.exp(1j * np.outer(leads, WAVENUMBERS))[:, None]

    def steady(spectra):
        background = learnt(spectra)
        return Steady(*background.direction, TRIANGLE, background.at_floor)

    fan = steady([wave * random_spectra(seed)[0] for seed in range(20)])
    assert steadiness(fan, at(30, 1)) == pytest.approx(1, abs=1e-3)
    assert steadiness(fan, at(50, 1)) == 0  # the fan's beam reaches there, but is no peak
    assert steadiness(steady(map(random_spectra, range(30))), at(30, 1)) < 0.2


def test_a_faint_click_or_tone_is_more_than_bare_background():
    floor = learnt(map(random_spectra, range(64))).floor
    for seed in range(100, 120):
        click, tone = (power_of(random_spectra(seed)) for _ in range(2))
        assert is_bare(click, floor)
        click[7] *= 3
        tone[:, 20] *= 8
        assert not is_bare(click, floor) and not is_bare(tone, floor)


def test_whitened_misfits_are_those_of_the_inverse_covariance():
    background, spectra = learnt(map(random_spectra, range(9))), random_spectra(99)
    leads = TRIANGLE @ np.array([at(azimuth, 1) for azimuth in range(0, 350, 50)]).T
    whitener = Whitener(TRIANGLE, WAVENUMBERS, leads)
    noise = background.covariance, background.mean_power, background.floor
    whitening.adapt(*noise, *whitener.state, 0, 1)
    normalized = planes(spectra)
    whitening.whiten(whitener.matrices, planes(spectra), normalized)
    cues.normalize(normalized, np.zeros((FRAMES, BINS), np.float32))
    found = np.zeros((FRAMES * BINS, 7), np.float32)
    steering.misfits(normalized, whitener.steering, np.arange(FRAMES * BINS), found)

    spacings = np.linalg.norm(TRIANGLE[:, None] - TRIANGLE, axis=-1)
    diffuse = np.sinc(WAVENUMBERS[:, None, None] * spacings / np.pi) + 0.03 * np.eye(MICS)
    noise, lowest = hermitian(background), 2 + background.floor[2:35].argmin()
    noise += 3 * (background.floor[lowest] - noise[lowest, 0, 0]) * np.eye(MICS)
    noise /= 0.15 * background.mean_power[:, None, None]
    inverse, waves = np.linalg.inv(diffuse + noise), np.exp(1j * WAVENUMBERS[:, None, None] * leads)
    cross = np.einsum("kmd,kmn,nfk->fkd", waves.conj(), inverse, spectra)
    own = np.einsum("mfk,kmn,nfk->fk", spectra.conj(), inverse, spectra).real[..., None]
    norms = np.einsum("kmd,kmn,knd->kd", waves.conj(), inverse, waves).real
    assert_allclose(found, (1 - np.abs(cross) ** 2 / own / norms).reshape(-1, 7), atol=1e-4)


def test_a_background_that_has_overflowed_leaves_the_whitener_as_it_was():
    whitener = Whitener(TRIANGLE, WAVENUMBERS, np.zeros((MICS, 7)))
    noise, level = np.zeros((2, MICS, MICS, BINS), np.float32), np.ones(BINS, np.float32)
    whitening.adapt(noise, level, level, *whitener.state, 0, 1)
    before = whitener.matrices.copy()
    whitening.adapt(noise + np.float32("inf"), level, level, *whitener.state, 0, 1)
    assert before.any() and (whitener.matrices == before).all()


def test_row_maxima_find_the_top_wherever_it_is():
    for size in range(1, 70):
        assert (_row_maxima(np.eye(size, dtype=np.float32)) == np.ones(size)).all()


@pytest.mark.parametrize(("least", "rounding"), [(-9, 5), (-9, 0), (2.0, 5)])
def test_the_heaviest_audible_bins_are_chosen(least, rounding):
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((FRAMES, BINS)).round(rounding).astype(np.float32)
    audible, chosen = (rng.random(weights.shape) > 0.2).astype(np.float32), np.zeros(50, int)
    chosen = chosen[: steering.choose_bins(weights, audible, float(least), chosen)]
    eligible = weights[:, 2:-2][(audible[:, 2:-2] > 0) & (weights[:, 2:-2] > least)]
    assert len(set(chosen)) == len(chosen) and audible.ravel()[chosen].all()
    assert_allclose(np.sort(weights.ravel()[chosen]), np.sort(eligible)[-50:], atol=0.02)


def test_scores_and_descriptions_of_chosen_bins():
    rng, spectra = np.random.default_rng(0), random_spectra()
    logs, chosen = rng.standard_normal((2, FRAMES, BINS), np.float32), np.array([3, 77, 601])
    misfits = rng.random((3, 7), np.float32)
    scores = misfits.copy()
    steering.weigh_misfits(logs, chosen, scores)
    weight, sharpness = np.exp(logs.reshape(2, -1)[:, chosen, None])
    assert_allclose(scores, weight / (1 + sharpness * misfits), rtol=1e-5)
    (bins, times), values = np.zeros((2, 3), int), np.zeros((3, MICS), np.complex64)
    steering.describe_bins(planes(spectra), chosen, bins, times, values)
    assert (bins.tolist(), times.tolist()) == ([3, 37, 1], [64, 128, 1024])
    assert_allclose(values, spectra.reshape(MICS, -1)[:, chosen].T, rtol=1e-5)


def test_a_plane_wave_fits_its_own_direction_best():
    grid, source = direction_grid(TRIANGLE), at(140, 30, z=12)
    front = DirectPathFeatures(TRIANGLE, grid, 343.2, keep_steady=True)
    front(propagate(hiss(RATE, 1), source, TRIANGLE)[:, 8000:9024].astype(np.float32))
    misfits = np.zeros((1024, len(grid.points)), np.float32)
    steering.misfits(front.normalized, front.whitener.steering, np.arange(1024), misfits)
    best = grid.points[misfits.sum(axis=0).argmin()]
    assert grid.kind == Kind.FLAT
    assert np.linalg.norm(best - grid.coordinates(source)) < grid.spacing


def test_cues_do_not_depend_on_gain():
    audio = (hiss((3, MICS, 1024), 1) * np.linspace(0.1, 1, 1024)).astype(np.float32)
    loud, quiet = (DirectPathFeatures(TRIANGLE, direction_grid(TRIANGLE), 343.0) for _ in range(2))
    for step in audio:
        assert_allclose(loud(step), quiet(step * np.float32(1e-5)), atol=0.02)
