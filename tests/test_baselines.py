"""SRP-PHAT, MUSIC and SBL: kernels against NumPy, maps against pyroomacoustics, then whole."""

import numpy as np
import pyroomacoustics
import pytest
from commands import follow, locate
from physics import LINE, RATE, SQUARE, angular_distance, at, hiss, propagate, record, syllables

from hearwhere.edge.conventions import STEP_SAMPLES
from hearwhere.edge.features import beams, covariance, sparse_bayes
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.narrowband import END_BIN, FIRST_BIN, FRAME, HOP
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.load import build_rig

BASELINES = ("srp-phat", "music", "sbl")
MICS, FRAMES, BINS, DIRECTIONS = 3, 5, 7, 11
RING = {"mics": [at(azimuth, 0.1).tolist() for azimuth in np.arange(32) * 360 / 32]}
PAIR = {"ula": {"count": 2, "spacing": 0.1}}
TETRAHEDRON = {"mics": [[0.04, 0, 0], [-0.02, 0.035, 0], [-0.02, -0.035, 0], [0, 0, 0.05]]}


@pytest.fixture(params=["compiled", "python"])
def call(request):
    """Run a kernel as it ships, and as plain Python, which checks its bounds."""
    return lambda kernel, *args: (kernel.py_func if request.param == "python" else kernel)(*args)


@pytest.fixture
def spectra():
    parts = np.random.default_rng(0).standard_normal((MICS, FRAMES, BINS, 2))
    return (parts @ [1, 1j]).astype(np.complex64)


@pytest.fixture
def steering():
    leads_m = np.random.default_rng(1).uniform(-0.05, 0.05, (MICS, DIRECTIONS))
    return beams.unit_steering(np.linspace(10, 120, BINS), leads_m)


def waves(steering):
    return steering[:, 0] + 1j * steering[:, 1]


def outer(spectra):
    return np.einsum("itk,jtk->kij", spectra, spectra.conj())


def estimator_for(array, method):
    rig = build_rig({"array": [array]})
    return rig, load_method(method, rig, Options()).estimator(rig.subarrays[0])


def test_covariances(call, spectra):
    re, im = call(covariance.covariances, spectra)
    np.testing.assert_allclose((re + 1j * im).transpose(2, 0, 1), outer(spectra), atol=1e-5)


def test_unit_power_leaves_a_silent_bin_silent(call, spectra):
    expected = spectra / np.linalg.norm(spectra, axis=(0, 1))
    spectra[..., 2] = expected[..., 2] = 0
    np.testing.assert_allclose(call(covariance.unit_power, spectra), expected, atol=1e-6)


def test_coherence(call, spectra):
    matrices, (first, second) = outer(spectra), np.triu_indices(MICS, 1)
    powers = np.einsum("kii->ki", matrices).real
    shared = np.sum(np.abs(matrices[:, first, second]) ** 2)
    expected = shared / np.sum(powers[:, first] * powers[:, second])
    found = call(covariance.coherence, covariance.covariances(spectra))
    assert found == pytest.approx(expected, rel=1e-5)


def test_principal_vectors(call, spectra):
    found = call(covariance.principal_vectors, covariance.covariances(spectra))[:, 0].T
    expected = np.linalg.eigh(outer(spectra))[1][..., -1]
    turn = np.sum(found * expected.conj(), axis=1, keepdims=True)
    np.testing.assert_allclose(found, expected * turn / np.abs(turn), atol=1e-4)


def test_both_ways_to_steer(call, spectra, steering):
    steered = np.einsum("kmd,mtk->tkd", waves(steering).conj(), spectra)
    expected = np.sum(np.abs(steered) ** 2, axis=0)
    np.testing.assert_allclose(call(beams.beam_powers, spectra, steering), expected, rtol=1e-4)
    by_pairs = call(beams.pair_powers, covariance.covariances(spectra), steering)
    np.testing.assert_allclose(by_pairs, expected, rtol=1e-4)


def test_phase_transform_leaves_zero_alone(call, spectra):
    expected = np.exp(1j * np.angle(spectra))
    spectra[1, 2, 3] = expected[1, 2, 3] = 0
    np.testing.assert_allclose(call(beams.phase_transform, spectra), expected, atol=1e-6)


def test_model_covariances(call, steering):
    gamma, noise = (np.linspace(0.1, 1, n, dtype=np.float32) for n in (DIRECTIONS, BINS))
    expected = (waves(steering) * gamma) @ waves(steering).conj().swapaxes(1, 2)
    expected += noise[:, None, None] * np.eye(MICS)
    found = call(sparse_bayes.model_covariances, gamma, noise, steering)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_sbl_follows_the_fixed_point_equations(spectra, steering):
    spectra = covariance.unit_power(spectra)
    a, sample, eye = waves(steering).astype(complex), outer(spectra), np.eye(MICS)

    def along(matrices):
        return np.einsum("kid,kij,kjd->kd", a.conj(), matrices, a).real

    gamma, noise = along(sample).sum(axis=0) / along(sample).sum(), np.full(BINS, 1 / MICS)
    for _ in range(6):
        model = np.einsum("kid,d,kjd->kij", a, gamma, a.conj()) + noise[:, None, None] * eye
        inverse = np.linalg.inv(model)
        means = gamma[:, None] * np.einsum("kid,kij,jtk->kdt", a.conj(), inverse, spectra)
        gamma = gamma * along(inverse @ sample @ inverse).sum(axis=0) / along(inverse).sum(axis=0)
        top = a[:, :, gamma.argmax()]
        rest = eye - np.einsum("ki,kj->kij", top, top.conj())
        noise = np.minimum(np.einsum("kij,kji->k", rest, sample).real / (MICS - 1), 1 / MICS)
    found = sparse_bayes.source_powers(spectra, steering, 6)
    np.testing.assert_allclose(found, np.sum(np.abs(means) ** 2, axis=2), rtol=2e-3, atol=1e-7)


@pytest.mark.parametrize("array", [LINE, SQUARE], ids=["line", "square"])
@pytest.mark.parametrize(("method", "peer"), [("srp-phat", "SRP"), ("music", "NormMUSIC")])
def test_maps_are_those_of_pyroomacoustics(array, method, peer):
    rig, estimator = estimator_for(array, method)
    sounds = [(hiss(STEP_SAMPLES, 0.1, seed=2), at(35)), (hiss(STEP_SAMPLES, 0.04, 3), at(-60))]
    samples = record({"array": [array]}, *sounds).astype(np.float32)
    samples += hiss(samples.shape, 0.03, seed=4)
    grid, scores = estimator.grid, estimator.estimate(samples).scores

    # Its directions are unit vectors, so ours are completed along an axis that the array lacks.
    squares = np.sum(grid.points**2, axis=1)
    real = squares < 1
    x, y, z = ((grid.points[real] + np.outer(np.sqrt(1 - squares[real]), [0, 0, 1])) @ grid.axes).T
    doa = pyroomacoustics.doa.algorithms[peer](
        rig.mics.T, RATE, FRAME, rig.speed_of_sound, dim=3, n_grid=len(x)
    )
    directions = np.array([np.arctan2(y, x), np.arccos(z)])
    doa.grid = pyroomacoustics.doa.GridSphere(spherical_points=directions)
    doa.mode_vec = pyroomacoustics.doa.ModeVector(doa.L, RATE, FRAME, doa.c, doa.grid)
    frames = Stft(4, FRAME, HOP)(samples)[:, 1:]  # the first reaches before the audio
    doa.grid.find_peaks = lambda k: [0]  # only its map is compared
    doa.locate_sources(frames.transpose(0, 2, 1), freq_bins=np.arange(FIRST_BIN, END_BIN))

    ours = scores[:, real]
    if method == "music":  # each row's maximum may have lain outside the unit sphere
        ours = ours / ours.max(axis=1, keepdims=True)
    ours, theirs = ours.sum(axis=0), doa.grid.values
    np.testing.assert_allclose(ours / ours.max(), theirs / theirs.max(), atol=2e-3)


@pytest.mark.parametrize("method", BASELINES)
@pytest.mark.parametrize(
    ("array", "azimuth"),
    [(PAIR, -25), (LINE, 48), (SQUARE, -140), (TETRAHEDRON, 100), (RING, 163)],
    ids=["pair", "line", "square", "tetrahedron", "ring of 32"],
)
def test_any_array_locates_a_talker(method, array, azimuth):
    tables = {"array": [array]}
    sources = locate(tables, record(tables, (syllables(0.4), at(azimuth))), method)
    assert angular_distance(sources[0].azimuth_deg, azimuth) < 4


@pytest.mark.parametrize("method", BASELINES)
def test_one_frame_is_enough(method):
    tables = {"array": [LINE]}
    audio = record(tables, (syllables(0.3), at(-32)))[:, 2000 : 2000 + FRAME]
    assert angular_distance(locate(tables, audio, method)[0].azimuth_deg, -32) < 4


@pytest.mark.parametrize("method", BASELINES)
@pytest.mark.parametrize("level", [0, 1e-4, 0.1])
def test_no_spectrum_from_the_microphones_own_noise(method, level):
    _, estimator = estimator_for(SQUARE, method)
    for samples in hiss((20, 4, STEP_SAMPLES), level).astype(np.float32):
        assert len(estimator.estimate(samples).scores) == 0


@pytest.mark.parametrize("method", BASELINES)
def test_scores_do_not_depend_on_gain(method):
    rig, estimator = estimator_for(LINE, method)
    samples = propagate(hiss(STEP_SAMPLES, 1), at(20), rig.mics) + hiss((4, STEP_SAMPLES), 0.3, 5)
    scores = []
    for gain in (1e-5, 1, 3e4):
        estimator.restart()
        scores.append(estimator.estimate((gain * samples).astype(np.float32)).scores)
    assert scores[1].max() > 0 <= scores[1].min()
    for scaled in scores:
        np.testing.assert_allclose(scaled, scores[1], atol=2e-3 * scores[1].max())


@pytest.mark.parametrize("method", BASELINES)
def test_two_talkers_in_turn_are_followed(method):
    tables = {"array": [SQUARE]}
    first, second = syllables(3, spans=[(0, 1.4)]), syllables(3, seed=1, spans=[(1.6, 3)])
    steps = follow(tables, record(tables, (first, at(30)), (second, at(-110))), method=method)
    for step, azimuth in ((steps[20], 30), (steps[-1], -110)):
        assert min(angular_distance(s.azimuth_deg, azimuth) for s in step.sources if s.active) < 4
