"""The four GCC methods as localizers, and as `edge-localize delays`."""

from dataclasses import replace

import numpy as np
import pytest
from commands import follow, lines, locate, refusal
from physics import (
    LINE,
    RATE,
    SQUARE,
    angular_distance,
    at,
    hiss,
    record,
    save_audio,
    save_rig,
    syllables,
)

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.errors import InputError
from hearwhere.edge.hearing.pair_delays import pair_delays
from hearwhere.edge.inference.model_file import SHIPPED
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.load import build_rig

METHODS = ("gcc-phat", "fsgcc-svd", "fsgcc-wsvd", "fsgcc-cnn")
each_method = pytest.mark.parametrize("method", METHODS)
RING = {"mics": [at(11.25 * n, 0.1).tolist() for n in range(32)]}


def pair(spacing):
    return {"ula": {"count": 2, "spacing": spacing}}


def tables(*arrays):
    return {"version": 1, "array": list(arrays)}


def boards(spacing):
    """Channels 0 and 2 are `spacing` apart, on two boards that share a clock."""
    board = {"mics": [[0, 0, 0], [0.05, 0, 0]]}
    return tables({**board, "name": "a"}, {**board, "name": "b", "position": [0, spacing, 0]})


def true_delay(rig, source, first=0, second=2):
    distances = np.linalg.norm(rig.mics - source, axis=1)
    return (distances[first] - distances[second]) / rig.speed_of_sound


def heard(steps, index=0):
    return [step.pairs[index].delay_s for step in steps if step.pairs[index].delay_s is not None]


@each_method
@pytest.mark.parametrize(
    ("array", "azimuth"), [(LINE, 35), (SQUARE, -140), (RING, 100), (pair(0.8), -25)]
)
def test_a_talker_is_found_by_any_array(method, array, azimuth):
    audio = record(tables(array), (syllables(0.8), at(azimuth, 4.0)))
    assert angular_distance(locate(tables(array), audio, method)[0].azimuth_deg, azimuth) < 4


@each_method
def test_two_arrays_give_a_position(method):
    rig = tables(
        {**LINE, "name": "west", "position": [0, 2, 0]},
        {**LINE, "name": "south", "position": [2, 0, 0], "yaw_deg": 90},
    ) | {"area": {"x": [0, 4], "y": [0, 4]}}
    place = np.array([2.4, 1.6, 0])
    found = locate(rig, record(rig, (syllables(0.8), place)), method)[0]
    assert np.linalg.norm(found.position - place) < 0.2


@each_method
def test_a_talker_is_followed_and_noise_is_not(method):
    audio = record(tables(LINE), (syllables(2.0, spans=[(1.0, 2.0)]), at(-30)))
    steps = follow(tables(LINE), audio, method=method)
    assert not any(step.sources for step in steps if step.t < 1.0)
    assert angular_distance(steps[-1].sources[0].azimuth_deg, -30) < 4


@each_method
@pytest.mark.parametrize("offset", [0.0, 0.25])
def test_silence_gives_no_spectrum(method, offset):
    rig = build_rig(tables(LINE))
    estimator = load_method(method, rig, Options()).estimator(rig.subarrays[0])
    for _ in range(3):
        assert len(estimator.estimate(np.full((4, 1024), offset, np.float32)).scores) == 0


@each_method
@pytest.mark.parametrize("spacing", [0.026, 0.3, 1.0, 4.0])
def test_delays_match_the_geometry_at_any_spacing(method, spacing):
    rig, source = build_rig(boards(spacing)), at(55, 7.0)
    audio = record(boards(spacing), (syllables(1.0), source))
    delays = heard(pair_delays(rig, array_blocks(audio, rig), method, channels=[(0, 2)]))
    assert len(delays) > 5 and true_delay(rig, source) > 0
    assert np.median(delays) == pytest.approx(true_delay(rig, source), abs=5e-6)


@pytest.mark.parametrize("method", ["fsgcc-wsvd", "fsgcc-cnn"])
def test_cleaning_beats_plain_gcc_when_most_bands_are_noise(method):
    rig, source = build_rig(boards(1.0)), at(20, 3.0)
    spectrum = np.fft.rfft(hiss(3 * RATE, 0.05, seed=5))
    spectrum[len(spectrum) // 6 :] = 0
    audio = record(boards(1.0), (np.fft.irfft(spectrum), source))
    blocks = array_blocks(audio + hiss(audio.shape, 0.03, seed=6), rig)

    def error_s(name):
        delays = heard(pair_delays(rig, blocks, name, channels=[(0, 2)]))
        assert len(delays) > 20
        return np.abs(np.array(delays) - true_delay(rig, source)).mean()

    assert error_s(method) < 0.7 * error_s("gcc-phat")


def test_calibrated_delays_are_undone_and_lost_blocks_give_none():
    late = tables({**pair(0.1), "delays_us": [125.0, 0.0]})
    rig, audio = build_rig(late), record(late, (hiss(RATE // 2, 0.1), at(0)))
    audio[0] = np.roll(audio[0], 2)
    blocks = array_blocks(audio, rig)
    blocks[3] = replace(blocks[3], valid=(False,))
    steps = list(pair_delays(rig, blocks, "gcc-phat"))
    assert steps[3].pairs[0].delay_s is None
    np.testing.assert_allclose(heard(steps[:3] + steps[4:7]), [0] * 6, atol=3e-6)


def test_only_pairs_on_one_clock_and_within_reach_are_listed():
    rig = build_rig(
        tables(
            {**pair(0.1), "name": "a", "device": "one"},
            {**pair(0.1), "name": "far", "device": "one", "position": [15, 0, 0]},
            {**pair(0.1), "name": "b", "device": "two", "position": [1, 0, 0]},
        )
    )
    blocks = array_blocks(np.zeros((6, 1024)), rig)
    step = next(pair_delays(rig, blocks, "gcc-phat"))
    assert [own.channels for own in step.pairs] == [(0, 1), (2, 3), (4, 5)]
    for channels, cause in [
        ((0, 4), "different devices"),
        ((0, 2), "15.0 m apart"),
        ((1, 1), "not two of its microphones"),
        ((0, 6), "Choose from 0, 1, 2"),
    ]:
        with pytest.raises(InputError, match=cause):
            pair_delays(rig, blocks, "gcc-phat", channels=[channels])


@pytest.mark.parametrize(
    ("method", "model", "cause"),
    [
        ("music", None, "gives no delays"),
        ("fsgcc-svd", SHIPPED / "fsgcc-cnn.onnx", "uses no model"),
        ("fsgcc-cnn", SHIPPED / "direct-path.onnx", "a model for direct-path"),
    ],
)
def test_a_wrong_method_or_model_is_refused(method, model, cause):
    with pytest.raises(InputError, match=cause):
        pair_delays(build_rig(tables(LINE)), [], method, Options(model))


def test_the_command_follows_channels_and_time(tmp_path):
    shuffled = tables({**LINE, "channels": [3, 1, 0, 2]})
    sounds = (syllables(1.0, rate=48_000, spans=[(0.4, 1.0)]), at(40))
    audio = record(shuffled, sounds, rate=48_000)
    files = save_rig(tmp_path, shuffled), save_audio(tmp_path, audio, rate=48_000)
    found = lines("delays", *files, "--pair", 2, 3, "--pair", 3, 1)
    assert [line["t"] for line in found[:2]] == [0.064, 0.128] and found[-1]["t"] == 1.0
    assert found[2]["pairs"][0] == {"channels": [2, 3], "delay_s": None, "peak": None}
    loudest = max(found, key=lambda line: line["pairs"][0]["peak"] or 0)["pairs"]
    expected = [true_delay(build_rig(shuffled), at(40), *mics) for mics in ((3, 0), (0, 1))]
    np.testing.assert_allclose([own["delay_s"] for own in loudest], expected, atol=3e-6)
    assert "No such file" in refusal("delays", files[0], tmp_path / "missing.wav")
