"""`verify` on arrays that have changed since their rig file was written."""

import re

import numpy as np
import pytest
from clapping import LINE, claps, late, room
from physics import SQUARE

from hearwhere.calibration.stages import for_channels
from hearwhere.calibration.stances import guided_stances
from hearwhere.calibration.verify import verify_rig
from hearwhere.edge.rig.load import build_rig


def guided_claps(stated, index=0, **change):
    """The claps that the guide asks for, as heard once one array has changed."""
    truth = {"array": list(stated["array"])}
    truth["array"][index] = truth["array"][index] | change
    stances = guided_stances(build_rig(stated))
    places = np.vstack([np.tile(stance.place, (stance.claps, 1)) for stance in stances])
    return claps(truth, places + np.random.default_rng(0).normal(0, 0.03, places.shape))


def verify(stated, audio):
    return verify_rig(build_rig(stated), audio.astype(np.float32), None)


def assert_found(outcome, words, size):
    assert outcome.verdict == "mismatch"
    found = re.search(words, outcome.summary)
    assert found, outcome.summary
    assert float(found[1]) == pytest.approx(size, rel=0.3)


@pytest.mark.parametrize(
    ("index", "change", "words", "size"),
    [
        (1, {"position": [4.3, 0.3, 1.4]}, r"^Array 'south' has moved by about (\d+) cm", 30),
        (0, {"position": [0.3, 2.8, 1.4]}, r"^Array 'west' has moved .* ([-+]\d+) in y", 30),
        (0, {"yaw_deg": -5}, r"^Array 'west' has turned by about ([-+]\d+)°", -10),
        (1, {"position": [4, 0.3, 0.7]}, r"'south' is about (\d+) cm above or below", 70),
        (1, {"roll_deg": 30}, r"^Array 'south' is tilted by about (\d+)°", 30),
    ],
)
def test_a_separate_board_that_changed_is_named(index, change, words, size):
    assert_found(verify(room(), guided_claps(room(), index, **change)), words, size)


@pytest.mark.parametrize(
    ("board", "change", "words", "size"),
    [
        (LINE, {"yaw_deg": 25}, r"turned by about \+?(\d+)°", 25),
        (SQUARE, {"yaw_deg": -20}, r"turned by about (-\d+)°", -20),
        (SQUARE, {"pitch_deg": 30}, r"tilted by about (\d+)°", 30),
        (SQUARE, {"position": [0, 0, 0.5]}, r"about (\d+) cm above or below", 70),
    ],
)
def test_a_lone_board_is_judged_by_where_the_claps_were_asked_for(board, change, words, size):
    stated = {"array": [{**board, "position": [0, 0, 1.2]}]}
    assert_found(verify(stated, guided_claps(stated, **change)), words, size)


def test_a_height_that_the_claps_miss_is_not_vouched_for():
    outcome = verify(room(), guided_claps(room(), 2, position=[7.7, 2.2, 0.7]))
    assert re.search(r"'east' (is about \d+ cm|they cannot [^.]* any height)", outcome.summary)


def test_a_late_board_is_not_taken_for_a_moved_one():
    stated = room(apart=False)
    audio = late(guided_claps(stated), np.repeat([0, 1500, 0], 4))
    assert_found(verify(stated, audio), r"^Array 'south' is ([\d.]+) ms off", 1.5)


def test_a_match_says_what_the_claps_could_not_show():
    outcome = verify(room(), guided_claps(room()))
    bounds = re.findall(r"cannot rule out a shift under (\d+) cm", outcome.summary)
    assert outcome.verdict == "good" and len(bounds) == 3 and max(map(int, bounds)) < 40
    lone = {"array": [LINE]}
    pitched = verify(lone, guided_claps(lone, pitch_deg=30))
    assert pitched.verdict == "good"
    assert all(f"any {what}" in pitched.summary for what in ("shift", "height", "tilt about"))


@pytest.mark.parametrize(("height_m", "words"), [(0, "microphones'"), (1.2, "1.2 m"), (3, "1.8 m")])
def test_the_guide_asks_for_a_height_that_hands_can_reach(height_m, words):
    rig = build_rig({"array": [{**SQUARE, "position": [0, 0, height_m]}]})
    assert all(words in stage.words for stage in for_channels(rig))
