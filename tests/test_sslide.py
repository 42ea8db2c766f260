"""The shipped models of the two methods that are tied to the paper's room."""

import copy

import numpy as np
import onnx
import pytest
from commands import follow, lines, locate, refusal
from physics import LINE, hiss, record, save_audio, save_rig, syllables

from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.model_file import METADATA_KEY, SHIPPED, read_model
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.evaluation.paper_room import SIZE, paper_place, paper_rig
from hearwhere.train.scenes.corpus import speech_corpus
from hearwhere.train.scenes.room import Room
from hearwhere.train.scenes.sounds import with_sensor_noise

both = pytest.mark.parametrize("method", ["sslide", "phase-cnn"])
TALKER = np.array([5.5, 3.0, 2.0])


def changed(**keys):
    """The paper's rig with other keys for its second array."""
    tables = copy.deepcopy(paper_rig(True))
    tables["array"][1] |= keys
    return tables


def miss_m(sources, place):
    if not sources or sources[0].position is None:
        return 3.0
    return np.linalg.norm((sources[0].position - place)[:2])


def with_metadata(folder, method, **fields):
    model = onnx.load(SHIPPED / f"{method}.onnx")
    metadata = read_model(SHIPPED / f"{method}.onnx").metadata.model_copy(update=fields)
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    onnx.save(model, folder / "changed.onnx")
    return Options(folder / "changed.onnx")


@pytest.fixture(scope="module")
def room_clips(speech_folder):
    """A second at each of twelve places, at an RT60 of 0.6 s."""
    rng, speech = np.random.default_rng(7), speech_corpus(speech_folder, "held-out")
    room, mics = Room(SIZE, 0.6, 340.0, max_order=40), build_rig(paper_rig(True)).mics
    places = [paper_place(rng, room) for _ in range(12)]
    return [
        (with_sensor_noise(rng, 0.05 * room.hear(speech.excerpt(rng, 1.0), place, mics), 35), place)
        for place in places
    ]


@both
@pytest.mark.parametrize("one_clock", [True, False])
def test_a_second_of_speech_beats_the_papers_error(method, one_clock, room_clips):
    skews = np.repeat([0, 0, 0] if one_clock else [0, 310, 95], 4)
    misses = [
        miss_m(
            locate(paper_rig(one_clock), np.array(list(map(np.roll, audio, skews))), method), place
        )
        for audio, place in room_clips
    ]
    assert np.mean(misses) < 0.77


@both
def test_the_commands_follow_and_locate_a_talker(method, tmp_path):
    tables = paper_rig(False)
    room = Room(SIZE, 0.3, 340.0)
    audio = room.hear(syllables(2.0), TALKER, build_rig(tables).mics)
    rig, clip = save_rig(tmp_path, tables), save_audio(tmp_path, audio + hiss(audio.shape))
    last = lines("run", rig, "--input", clip, "--method", method)[-1]
    for line in (last, *lines("locate", rig, clip, "--method", method)):
        (source,) = line["sources"]
        assert np.linalg.norm(source["position"] - TALKER) < 0.4
        assert set(source["bearings"]) == {"west", "south", "east"}


@both
@pytest.mark.parametrize("level", [0, 1e-4, 0.1])
def test_the_microphones_own_noise_gives_no_spectrum(method, level):
    tables, audio = paper_rig(True), hiss((12, 16_000), level) + 0.01
    estimator = load_method(method, build_rig(tables), Options()).estimator(None)
    steps = np.split(audio[:, : 15 * 1024].astype(np.float32), 15, axis=1)
    assert not any(len(estimator.estimate(np.ascontiguousarray(step)).scores) for step in steps)
    assert not any(step.sources for step in follow(tables, audio, method=method))


@both
@pytest.mark.parametrize(
    "keys",
    [{"ula": {"count": 4, "spacing": 0.027}}, {"position": [4.04, 0.02, 2.0]}, {"yaw_deg": 93.0}],
)
def test_a_small_change_of_geometry_is_accepted(method, keys):
    tables = changed(**keys)
    audio = Room(SIZE, 0.3, 340.0).hear(syllables(1.0), TALKER, build_rig(tables).mics)
    assert miss_m(locate(tables, audio + hiss(audio.shape), method), TALKER) < 0.4


@both
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"ula": {"count": 4, "spacing": 0.03}}, "moves a microphone by 6.0 mm"),
        ({"yaw_deg": 270.0}, "spacing or yaw of array 'south'"),
        ({"position": [4.1, 0.01, 2.0]}, "'south' is 10.0 cm from"),
        ({"ula": {"count": 3, "spacing": 0.026}}, r"\[4, 3, 4\]"),
    ],
)
def test_a_larger_change_is_refused(method, keys, cause):
    with pytest.raises(InputError, match=f"{cause}.*edge-train {method}"):
        load_method(method, build_rig(changed(**keys)), Options())


def test_the_command_says_how_to_train_for_another_rig(tmp_path):
    tables = {"array": [LINE]}
    rig, clip = (
        save_rig(tmp_path, tables),
        save_audio(tmp_path, record(tables, (syllables(1), TALKER))),
    )
    assert f"edge-train sslide {rig} --room" in refusal("locate", rig, clip, "--method", "sslide")


def test_a_model_trained_on_one_clock_refuses_separate_boards(tmp_path):
    geometry = read_model(SHIPPED / "sslide.onnx").metadata.geometry
    options = with_metadata(tmp_path, "sslide", geometry={**geometry, "clocks": [0, 0, 0]})
    load_method("sslide", build_rig(paper_rig(True)), options)
    with pytest.raises(InputError, match="shared a device in training"):
        load_method("sslide", build_rig(paper_rig(False)), options)


def test_metadata_that_does_not_fit_the_network_is_refused(tmp_path):
    rig, settings = (
        build_rig(paper_rig(True)),
        read_model(SHIPPED / "sslide.onnx").metadata.settings,
    )
    with pytest.raises(InputError, match="does not say which rig"):
        load_method("sslide", rig, with_metadata(tmp_path, "sslide", geometry=None))
    options = with_metadata(tmp_path, "sslide", settings={**settings, "bearing": False})
    with pytest.raises(InputError, match="network and metadata disagree"):
        load_method("sslide", rig, options)
