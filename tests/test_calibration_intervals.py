"""What `geometry` states of its own error, where walls and clocks try to hide it."""

import functools

import numpy as np
import pytest
import soundfile
import soxr
import tomli
import tomli_w
from clapping import LINE, claps, late, pose_errors, room, scattered, solved
from physics import RATE, SQUARE, record

from hearwhere.calibration.geometry import calibrate_geometry
from hearwhere.calibration.listening.clap_observations import observe_claps
from hearwhere.calibration.listening.speech_observations import observe_speech
from hearwhere.calibration.microphones import sharp_microphones
from hearwhere.calibration.outcome import Unsettled
from hearwhere.calibration.rig_file import calibrated
from hearwhere.calibration.solving.layout import Tape
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.shape import principal_axes

TAPE = Tape(0, 2, 7.406)
NO_DEVICE = room(apart=False, wrong=True)


@functools.cache
def in_the_room():
    return claps(room(), scattered(20))


def geometry(tables, audio):
    return solved(calibrate_geometry, tables, audio, [TAPE], None)


def worst_stated(tables, key):
    return max(array[key] for array in tables["array"])


def test_boards_that_are_turned_6_cm_from_their_walls():
    walls = np.array([[0.24, 0.24, -1.5], [7.76, 7, 3]])
    outcome, tables = geometry(room(wrong=True), claps(room(), scattered(20), walls=walls))
    metres, degrees = pose_errors(tables, room())
    assert degrees < 1 and degrees < 2 * worst_stated(tables, "yaw_std_deg")
    assert metres < 2 * worst_stated(tables, "position_std_m")
    assert outcome.facts["Wall near 'south'"] == "6 cm"


@pytest.mark.parametrize(
    ("board", "out_m", "yaw_deg"),
    [(LINE, 0.025, -8), (LINE, 0.1, 25), (SQUARE, 0.07, 15)],
)
def test_doas_beside_a_wall_are_those_of_the_direct_sound(board, out_m, yaw_deg):
    tables = {"array": [{**board, "position": [out_m, 2.5, 1.4], "yaw_deg": yaw_deg}]}
    rig, places = build_rig(tables), scattered(12)
    audio = claps(tables, places, walls=np.array([[0, -4, -1.5], [10, 7, 3]]))
    observed = observe_claps(rig, sharp_microphones(rig, audio))
    axes, spreads = principal_axes(rig.mics, rig.subarrays[0].facing)
    offsets = places - rig.mics.mean(axis=0)
    true = offsets / np.linalg.norm(offsets, axis=1, keepdims=True) @ axes.T * (spreads > 0)
    assert np.median(np.linalg.norm(observed.doas[:, 0] - true, axis=1)) < 0.012
    assert observed.walls[0].distance_m == pytest.approx(out_m, abs=0.005)


def test_no_wall_is_found_where_there_is_none():
    rig = build_rig(room())
    assert observe_claps(rig, sharp_microphones(rig, in_the_room())).walls == {}


def one_late(board, microseconds):
    return late(in_the_room(), np.repeat(np.arange(3) == board, 4) * microseconds)


@pytest.mark.parametrize(("board", "words"), [(0, r"'west' is about 0\.7"), (2, "'east'.* late")])
def test_a_late_board_is_named(board, words):
    with pytest.raises(Unsettled, match=f"{words}.* its own `device`"):
        geometry(NO_DEVICE, one_late(board, 750))


def test_lateness_too_small_to_be_sure_of_is_inside_the_intervals():
    audio = one_late(1, 120)
    tables = geometry(NO_DEVICE, audio)[1]
    assert 0.005 < pose_errors(tables, room())[0] < 2 * worst_stated(tables, "position_std_m")


def test_the_rig_gets_the_deviations_and_keeps_its_comments():
    one_device = {"array": [{**array, "device": "hw:0"} for array in NO_DEVICE["array"]]}
    one_device["array"][0]["yaw_std_deg"] = 10
    text = tomli_w.dumps(one_device).replace("yaw_std_deg = 10", "yaw_std_deg = 10  # by eye")
    outcome = calibrate_geometry(build_rig(one_device), in_the_room(), [TAPE], None)
    text, rig = calibrated(text, outcome)
    stated = np.array([value.deviation for value in outcome.values]).reshape(3, 3)
    written = [[array.position_std_m, np.degrees(array.yaw_std)] for array in rig.arrays]
    expected = np.column_stack([stated[:, :2].max(axis=1), stated[:, 2]])
    assert ((written - expected >= -1e-9) & (written - expected < [1e-4, 0.01])).all()
    assert (np.array(written) < [0.02, 2]).all() and "# by eye" in text
    assert pose_errors(tomli.loads(text), room())[0] < 2 * max(written)[0]


def test_a_deviation_beyond_what_a_rig_file_takes_is_refused(monkeypatch):
    monkeypatch.setattr("hearwhere.calibration.geometry._VAGUEST_M", 0.002)
    with pytest.raises(Unsettled, match="uncertain by"):
        geometry(room(wrong=True), in_the_room())


def test_speech_beside_a_wall_shows_the_wall(speech_folder):
    voice, rate = soundfile.read(speech_folder / "0-0.wav")
    words = 0.1 * np.resize(soxr.resample(voice, rate, RATE), (10, 12 * 1024))
    tables = {"array": [{**LINE, "position": [0.07, 2.5, 1.4], "yaw_deg": 20}]}
    talk = [
        record(tables, (word, place), (0.7 * word, place * [-1, 1, 1]))
        for word, place in zip(words, scattered(10), strict=True)
    ]
    walls = observe_speech(build_rig(tables), np.hstack(talk)).walls
    assert walls[0].distance_m == pytest.approx(0.07, abs=0.01) and walls[0].evidence > 0.3
