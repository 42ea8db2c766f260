"""SSLIDE's surfaces and targets against the paper's equations, written out in NumPy."""

import numpy as np
import pytest
import torch
from physics import LINE, SQUARE, propagate
from scipy.ndimage import map_coordinates

from hearwhere.edge.features import surfaces as kernels
from hearwhere.edge.features.place_map import PlaceMap
from hearwhere.edge.features.surfaces import ANGLES, ArraySurface, Surfaces, Views
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.sslide.clips import step_spectra
from hearwhere.train.sslide.network import localization_loss, multipath_loss
from hearwhere.train.sslide.targets import compensate, exponential_targets, least_ranges

SPEED = 340.0
PLACES = PlaceMap((0.0, -3.0, 0.0), 61, 81, 0.1)
FREQUENCIES = np.arange(1, 129) * 62.5
RANGES_M = np.arange(128) * SPEED / 8000
THETAS = np.linspace(-np.pi / 2, np.pi / 2, ANGLES)


@pytest.fixture(params=["compiled", "python"])
def either_form(request, monkeypatch):
    """In Python, a kernel's indices are checked."""
    if request.param == "python":
        for name in ("_beams", "_unit_magnitudes", "_unit_levels", "_evidence", "_cartesian"):
            monkeypatch.setattr(kernels, name, getattr(kernels, name).py_func)


def surface(array=LINE, whitened=False):
    (array,) = build_rig({"array": [array]}).arrays
    return array, ArraySurface(array, PLACES, SPEED, whitened)


def noise_spectra(mics=4, frames=2):
    return (np.random.default_rng(0).standard_normal((mics, frames, 129, 2)) @ [1, 1j]).astype("c8")


def click_spectra(array, place, sent=0):
    """One frame of a click that leaves `place` at sample `sent`."""
    heard = propagate(np.eye(256)[sent], place, array.mics, speed=SPEED)
    return np.fft.rfft(heard)[:, None].astype("c8")


def line_waves(array):
    """(bin, mic, angle), for angles from broadside along the line's own axis."""
    along = surface()[1].directions[-1]
    leads = np.outer(array.mics @ along, np.sin(THETAS))
    return np.exp(2j * np.pi * FREQUENCIES[:, None, None] * leads / SPEED)


def equation_2(spectra, waves):
    ranging = np.exp(2j * np.pi * np.outer(FREQUENCIES, RANGES_M) / SPEED)
    power = np.abs(np.einsum("mfl,lma,ld->fad", spectra, waves.conj(), ranging, optimize=True))
    return power / power.max(axis=(1, 2), keepdims=True)


def test_the_surface_is_equation_2(either_form):
    (array, own), spectra = surface(), noise_spectra()
    expected, beams = equation_2(spectra[..., 1:], line_waves(array)), own.beams(spectra)
    np.testing.assert_allclose(own.polar(beams), expected, atol=1e-4)
    levels = np.sqrt((expected**2).mean(axis=2, keepdims=True))
    np.testing.assert_allclose(own.bearing(beams), levels / levels.max(1, keepdims=True), atol=1e-4)


def test_the_whitened_surface_weighs_by_the_inverse_of_a_diffuse_field(either_form):
    (array, own), spectra = surface(whitened=True), noise_spectra()
    spacings = np.linalg.norm(array.mics[:, None] - array.mics, axis=2)
    diffuse = np.sinc(2 * FREQUENCIES[:, None, None] * spacings / SPEED) + 0.03 * np.eye(4)
    inverse, heard, waves = np.linalg.inv(diffuse), spectra[..., 1:], line_waves(array)
    heard = heard / np.sqrt(np.einsum("mfl,lmn,nfl->fl", heard.conj(), inverse, heard).real)
    lengths = np.sqrt(np.einsum("lma,lmn,lna->la", waves.conj(), inverse, waves).real)
    filters, beams = inverse @ waves / lengths[:, None], own.beams(spectra)
    np.testing.assert_allclose(own.polar(beams), equation_2(heard, filters), atol=1e-4)
    fits = np.abs(np.einsum("mfl,lma->fal", heard, filters.conj())) ** 2
    evidence = 1 - np.exp(np.log(1 - 0.98 * fits).mean(axis=2, keepdims=True))
    np.testing.assert_allclose(own.bearing(beams), evidence, atol=1e-4)


def test_the_cartesian_image_samples_the_surface(either_form):
    _, own = surface()
    polar = np.random.default_rng(1).random((1, ANGLES, 128), np.float32)
    cells = PLACES.cells()
    ranges = np.maximum(np.linalg.norm(cells, axis=2), 1e-9)
    rows = np.interp(np.arcsin(cells @ own.directions[-1] / ranges), THETAS, np.arange(ANGLES))
    expected = map_coordinates(polar[0], [rows, ranges / RANGES_M[1]], order=1, mode="grid-wrap")
    np.testing.assert_allclose(own.cartesian(polar)[0], expected, atol=2e-3)


@pytest.mark.parametrize("shape", [LINE, SQUARE, {**LINE, "yaw_deg": 20, "position": [0, 1, 0]}])
def test_a_click_at_the_frames_start_peaks_at_its_place(shape):
    (array, own), place = surface(shape), np.array([2.4, 1.8, 0])
    image = own.cartesian(own.polar(own.beams(click_spectra(array, place))))
    assert np.linalg.norm(PLACES.cells().reshape(-1, 3)[image.argmax()] - place) < 0.25


def test_range_follows_the_time_of_emission_and_compensation_undoes_that():
    (array, own), place = surface(), np.array([2.0, -1.5, 0])
    beams = own.beams(click_spectra(array, place, sent=60))
    late_m = 60 / 16_000 * SPEED
    assert least_ranges(own, own.polar(beams)) == pytest.approx([2.5 + late_m], abs=0.05)
    assert least_ranges(own, compensate(own, beams, place)) == pytest.approx([2.5], abs=0.05)


def test_the_direct_path_is_the_nearest_and_not_the_loudest():
    array, own = surface()
    spectra = click_spectra(array, [2, 0, 0]) + 1.2 * click_spectra(array, [3, 2.5, 0])
    assert least_ranges(own, own.polar(own.beams(spectra))) == pytest.approx([2.0], abs=0.05)


@pytest.mark.parametrize("views", [Views(), Views(True, True, True), Views(False, False, True)])
def test_images_ignore_gain_and_are_blank_in_silence(views):
    rig = build_rig(
        {"array": [LINE, {"ula": {"count": 3, "spacing": 0.05}, "position": [4, 0, 0]}]}
    )
    images, spectra = Surfaces(rig, PLACES, views), noise_spectra(7, 5)
    assert images(spectra).shape == (5, *images.shape)
    np.testing.assert_allclose(images(1e-5 * spectra), images(spectra), atol=1e-4)
    assert not images(step_spectra(np.zeros((7, 1024), np.float32))[0]).any()


def test_targets_are_equation_5():
    targets = exponential_targets(torch.from_numpy(PLACES.cells()), torch.tensor([[1.0, 2.0, 9.0]]))
    assert targets[0, 0, 50, 10] == pytest.approx(1)
    assert targets[0, 0, 54, 13] == pytest.approx(np.exp(-(0.5**2) / 0.25**2))


def test_losses_are_equations_6_and_7():
    images, targets = np.random.default_rng(2).random((2, 5, 3, 7, 9))
    distances = np.linalg.norm(images - targets, axis=(2, 3))
    images, targets = torch.from_numpy(images), torch.from_numpy(targets)
    assert multipath_loss(images, targets) == pytest.approx(distances.mean())
    expected = distances[:, 0].mean() + 5e-4 * images[:, 0].sum() / 5
    assert localization_loss(images[:, :1], targets[:, :1]) == pytest.approx(float(expected))
