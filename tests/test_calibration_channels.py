"""Faulty and misplaced channels: `channels` corrects them, and `verify` notices them."""

import functools
import itertools

import numpy as np
import pytest
from clapping import ENDS, GUIDED, LINE, calibrate, claps, late, solved
from commands import locate
from physics import SQUARE, angular_distance, at, hiss, record, syllables

from hearwhere.calibration.channels import calibrate_channels
from hearwhere.calibration.outcome import Unsettled
from hearwhere.calibration.verify import verify_rig
from hearwhere.edge.rig.load import build_rig

RIG = {"array": [LINE]}


@functools.cache
def sound():
    return claps(RIG, GUIDED)


def channels(audio, tables=RIG):
    return solved(calibrate_channels, tables, audio, None)


def replaced(row, samples):
    audio = sound().copy()
    audio[row] = samples
    return audio


def test_every_order_of_a_line_is_recovered():
    for order in map(list, itertools.permutations(range(4))):
        outcome, tables = channels(sound()[order])
        assert [order[column] for column in build_rig(tables).columns] == [0, 1, 2, 3]
        assert not outcome.turns_deg and bool(outcome.findings) == (order != [0, 1, 2, 3])


def test_the_runtime_points_the_right_way_with_the_corrected_rig():
    def miswired(audio):
        return (audio * np.array([[0.4], [-1], [1], [1.6]]))[[3, 1, 0, 2]]

    _, tables = channels(miswired(sound()))
    array = tables["array"][0]
    assert array["inverted"] == [1]
    np.testing.assert_allclose(array["gains_db"], 20 * np.log10([0.4, 1, 1, 1.6]), atol=0.3)
    talk = miswired(record(RIG, (syllables(1), at(40))))
    assert angular_distance(locate(tables, talk)[0].azimuth_deg, 40) < 3
    assert channels(miswired(sound()), tables)[0].findings == []


@pytest.mark.parametrize(
    ("turn_deg", "order", "yaw_deg"), [(90, [3, 0, 1, 2], 0), (-35, None, -35)]
)
def test_a_square_that_is_turned(turn_deg, order, yaw_deg):
    audio = claps({"array": [{**SQUARE, "yaw_deg": turn_deg}]}, GUIDED)
    array = channels(audio, {"array": [SQUARE]})[1]["array"][0]
    assert (
        array.get("channels") == order and angular_distance(array.get("yaw_deg", 0), yaw_deg) <= 10
    )


def gated():
    return sound()[1] * (np.convolve(np.abs(sound()[1]) > 0.005, np.ones(800), "same") > 0)


@pytest.mark.parametrize(
    ("row", "samples", "words"),
    [
        (2, lambda: 0, "Channel 2 of 'array1' is dead"),
        (0, lambda: hiss(sound().shape[1], 0.003, 5), "Channel 0 of 'array1' is dead"),
        (3, lambda: 0.5 * sound()[1], "is a copy of channel 1"),
        (1, lambda: sound()[[0, 2, 3]].mean(axis=0), "is a mix"),
        (1, gated, "muted between sounds"),
        (3, lambda: late(sound()[[3]], [8000])[0], "Channel 3 of 'array1' is processed"),
    ],
)
def test_a_faulty_channel_is_named_and_left_out(row, samples, words):
    outcome, tables = channels(replaced(row, samples()))
    assert words in outcome.summary and outcome.verdict == "check"
    rig, kept = build_rig(tables), np.delete(np.arange(4), row)
    assert rig.width == 4 and rig.columns.tolist() == kept.tolist()
    np.testing.assert_allclose(rig.mics, build_rig(RIG).mics[kept])


def test_a_spare_channel_takes_the_place_of_a_processed_one():
    audio = np.vstack([np.roll(sound().mean(axis=0), 300), sound(), 0 * sound()[0]])
    _, tables = channels(audio, {"array": [{**LINE, "device_channels": 6}]})
    assert tables["array"][0]["channels"] == [1, 2, 3, 4]


def test_clipping_is_reported_and_the_channel_kept():
    outcome, tables = channels(replaced(2, sound()[2].clip(-0.2, 0.2)))
    assert "clipping on channels [2]" in outcome.doubts[0] and len(build_rig(tables).mics) == 4


def test_arrays_that_share_a_device_keep_their_own_channels():
    tables = {"array": [{**LINE, "position": [0, y, 0]} for y in (0.15, -0.15)]}
    audio = claps(tables, GUIDED)[[3, 2, 1, 0, 4, 5, 6, 7]]
    audio[0] = 0
    assert build_rig(channels(audio, tables)[1]).columns.tolist() == [3, 2, 1, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("places", "words"),
    [
        (GUIDED[:2], "Too few"),
        ([at(40)] * 6, "fewer than 3 places"),
        (sorted(ENDS), "fewer than 3"),
    ],
)
def test_claps_from_other_places_are_refused(places, words):
    with pytest.raises(Unsettled, match=words):
        channels(claps(RIG, places))


@pytest.mark.parametrize(
    ("rows", "end", "status", "words"),
    [
        ([0, 1, 2, 3], None, 0, "matches"),
        ([3, 2, 1, 0], None, 1, "are [3, 2, 1, 0]"),
        ([0, 1, 2, 3], 12_000, 2, "Too few claps"),
    ],
)
def test_verify_has_a_status_for_scripts(tmp_path, rows, end, status, words):
    done, _ = calibrate(tmp_path, "verify", RIG, sound()[rows, :end])
    assert done.returncode == status and words in done.stdout + done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clip.wav", "rig.toml"]


def test_verify_notices_a_wrong_width():
    outcome = verify_rig(
        build_rig({"array": [{"ula": {"count": 4, "spacing": 0.02}}]}), sound(), None
    )
    assert outcome.verdict == "mismatch" and "1.3" in outcome.summary
