"""The CNN baseline's features, layers and command. test_sslide.py covers its shipped model."""

import numpy as np
import pytest
import torch
from physics import LINE
from sslide_training import train, write_rig

from hearwhere.edge.features import phase_map
from hearwhere.edge.features.phase_map import PhaseMap
from hearwhere.edge.inference.model_file import read_model
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.evaluation.paper_room import SIZE, paper_rig
from hearwhere.train.phase_cnn.network import PRESETS
from hearwhere.train.sslide.site import Site

RIG = build_rig({"array": [LINE, {"ula": {"count": 3, "spacing": 0.05}, "position": [4, 0, 0]}]})
SPECTRA = (np.random.default_rng(0).standard_normal((7, 5, 129, 2)) @ [1, 1j]).astype("c8")


@pytest.mark.parametrize("compiled", [True, False])
def test_phase_maps_equal_their_numpy_statements(compiled, monkeypatch):
    if not compiled:
        for name in ("_phases", "_steps"):
            monkeypatch.setattr(phase_map, name, getattr(phase_map, name).py_func)
    phases = np.angle(SPECTRA[..., 1:]).transpose(1, 0, 2)
    np.testing.assert_allclose(
        PhaseMap(RIG, False)(SPECTRA)[:, 0], 0.5 + phases / 2 / np.pi, atol=1e-6
    )
    steps = phases - phases[:, [3, 0, 1, 2, 6, 4, 5]]
    expected = 0.5 + 0.5 * np.stack([np.cos(steps), np.sin(steps)], axis=1)
    np.testing.assert_allclose(PhaseMap(RIG, True)(SPECTRA), expected, atol=1e-5)


def test_relative_phases_ignore_a_boards_clock_and_gain():
    late = SPECTRA.copy()
    late[4:] *= 1e-6 * np.exp(-0.7j * np.arange(129))
    np.testing.assert_allclose(PhaseMap(RIG, True)(late), PhaseMap(RIG, True)(SPECTRA), atol=1e-5)


def test_the_paper_preset_has_the_papers_layers():
    site, recipe = Site(build_rig(paper_rig(True)), SIZE), PRESETS["paper"]
    locator = recipe.design.learner(site.rig, site.place_map(recipe.cell_m)).locator.eval()
    shapes = [tuple(layer.weight.shape) for layer in locator[0] if hasattr(layer, "weight")]
    convolutions = [(64, 1, 2, 1)] + [(64, 64, 2, 1)] * 10
    assert shapes == [*convolutions, (512, 64 * 128), (512, 512), (21 * 33, 512)]
    maps = locator(torch.rand(3, 1, 12, 128))
    assert maps.shape == (3, 1, 21, 33)
    assert maps.sum(dim=(1, 2, 3)).tolist() == pytest.approx([1, 1, 1])


def test_the_command_trains_for_a_users_rig(tmp_path, speech_folder):
    train("phase-cnn", write_rig(tmp_path), speech_folder, tmp_path, "--no-evaluate")
    metadata = read_model(tmp_path / "phase-cnn.onnx").metadata
    assert metadata.method == "phase-cnn"
    assert metadata.errors is not None
    assert [len(mics) for mics in metadata.geometry["arrays"]] == [4, 4]
