"""Gaps and delays, against the geometry that made the claps."""

import numpy as np
import pytest
from clapping import ENDS, LINE, UNEVEN, calibrate, claps, late, solved
from physics import SQUARE, at, record, syllables

from hearwhere.calibration.board import Known
from hearwhere.calibration.listening.faults import clipping
from hearwhere.calibration.outcome import Unsettled
from hearwhere.calibration.solving.gaps import widest
from hearwhere.calibration.spacing import calibrate_spacing
from hearwhere.edge.rig.load import build_rig, load_rig
from hearwhere.edge.rig.shape import distances

DRAWN, TRUE = {"array": [LINE]}, {"array": [UNEVEN]}
TOO_HIGH = np.add(ENDS, [0, 0, 0.7])


def spacing(tables, audio, lengths=None, **known):
    return solved(calibrate_spacing, tables, audio, [0], Known(lengths or {}, **known))


def worst_mm(tables, truth):
    return np.abs(distances(build_rig(tables).mics) - distances(build_rig(truth).mics)).max() * 1e3


@pytest.mark.parametrize("rate", [8000, 44100])
def test_the_command_measures_gaps_and_delays(tmp_path, rate):
    delays_us = np.array([6, -9, 12, -9])
    audio = claps(TRUE, ENDS, rate=rate, hardware=lambda heard: late(heard, delays_us, rate))
    done, report = calibrate(tmp_path, "spacing", DRAWN, audio, rate=rate)
    assert done.returncode == 0 and done.stdout.startswith("Good"), done.stderr
    array = load_rig(tmp_path / "new.toml").arrays[0]
    np.testing.assert_allclose(array.mics, UNEVEN["mics"], atol=1.5e-4)
    np.testing.assert_allclose(array.delays_us, delays_us, atol=0.6)
    gap = report["values"][0]
    assert gap["change"] == pytest.approx(-1.5, abs=3 * gap["deviation"]) and gap["deviation"] < 0.2


def test_delays_that_the_rig_already_has_are_not_counted_twice():
    audio = claps(TRUE, ENDS, hardware=lambda heard: late(heard, [10, -10, -10, 10]))
    _, once = spacing(DRAWN, audio)
    assert spacing(once, audio)[1]["array"][0]["delays_us"] == once["array"][0]["delays_us"]


def test_claps_from_elsewhere_are_set_aside():
    outcome, tables = spacing(DRAWN, claps(TRUE, [at(10), *ENDS[:3], at(50), *ENDS[3:], at(-60)]))
    assert worst_mm(tables, TRUE) < 0.15 and sum(not r.used for r in outcome.residuals) == 3


def test_the_widest_delay_is_found_through_bad_aim_and_noise():
    rng, noise = np.random.default_rng(0), np.full(5, 0.003)
    samples = 1 - rng.exponential(0.006, (150, 5)) + rng.normal(0, noise, (150, 5))
    edges, sigmas = np.array([widest(slopes, noise) for slopes in samples]).T
    assert abs(edges.mean() - 1) < 0.0015 < 1 - samples.mean()
    assert np.mean(np.abs(edges - 1) < 1.96 * sigmas) > 0.88


def test_a_flat_board_from_claps_around_it():
    errors = np.array([[1.2, -0.8, 0], [-1, 0.5, 0], [0.3, 1.4, 0], [0.9, -1.1, 0]]) * 1e-3
    truth = {"array": [{"mics": (SQUARE["mics"] + errors).tolist()}]}
    audio = claps(truth, [at(angle, 1.5) for angle in range(0, 360, 30)])
    assert worst_mm(spacing({"array": [SQUARE]}, audio)[1], truth) < 0.2
    with pytest.raises(Unsettled, match="all round the board"):
        spacing({"array": [SQUARE]}, claps(truth, [at(angle, 1.5) for angle in range(0, 60, 6)]))


def test_marks_in_any_order_stand_in_for_the_ends():
    marks = np.array([at(angle, 1.5, 0.4) for angle in (-85, -60, -20, 20, 60, 85)])
    audio = claps(TRUE, marks[[3, 0, 5, 1, 4, 2]])
    assert worst_mm(spacing(DRAWN, audio, marks=marks)[1], TRUE) < 0.3


def test_a_length_gives_the_speed_of_sound_and_a_temperature_the_gaps():
    audio = claps({**TRUE, "temperature_c": 35}, ENDS)
    _, tables = spacing({**DRAWN, "temperature_c": 20}, audio, {0: 0.0775})
    assert (
        tables["speed_of_sound"] == pytest.approx(351.9, abs=0.7) and worst_mm(tables, TRUE) < 0.1
    )
    _, tables = spacing({**DRAWN, "speed_of_sound": 340}, audio, temperature_c=35)
    assert tables["temperature_c"] == 35 and worst_mm(tables, TRUE) < 0.15


def test_clipped_claps_are_named_and_the_worst_refused():
    audio = claps(TRUE, ENDS)
    outcome, _ = spacing(DRAWN, np.clip(audio, -0.2, 0.2))
    assert "clipped on" in outcome.doubts[0]
    for value, true_mm in zip(outcome.values, [24.5, 27.5, 25.5], strict=False):
        assert abs(value.after - true_mm) < 2 * value.deviation
    with pytest.raises(Unsettled, match=r"recording is clipped.*Lower the capture gain"):
        spacing(DRAWN, np.clip(audio, -0.03, 0.03))


def test_a_clap_that_is_played_again_is_not_taken_for_clipping():
    assert not clipping(np.tile(claps(TRUE, ENDS[:2]), 8)).any()


def test_claps_that_were_too_high_are_queried():
    audio = claps(DRAWN, TOO_HIGH)
    outcome, _ = spacing(DRAWN, audio)
    assert outcome.verdict == "check" and "20° too high" in outcome.doubts[0]
    with pytest.raises(Unsettled, match="smaller than its board"):
        spacing(DRAWN, audio, profiled=[0])
    with pytest.raises(Unsettled, match="contradicts the sound"):
        spacing(DRAWN, audio, {0: 0.078})


@pytest.mark.parametrize(
    ("places", "damage", "words"),
    [
        (ENDS[::2], None, "4 came from one end and 0"),
        (ENDS[:2], None, "too few claps"),
        ([at(5)] * 8, None, "0 came from one end"),
        ([at(50), at(-50)] * 4, None, "smaller than"),
        (ENDS, lambda a: a[[0, 2, 1, 3]], "out of order"),
        (ENDS, lambda a: a * [[1], [1], [-1], [1]], "channel 2 of the recording is inverted"),
        (ENDS, lambda a: a * [[1], [0], [1], [1]], "channel 1 of the recording is dead"),
        (ENDS, lambda a: 0 * a, "only silence"),
    ],
)
def test_what_cannot_settle_the_gaps_is_refused(places, damage, words):
    with pytest.raises(Unsettled, match=words):
        spacing(DRAWN, (damage or np.asarray)(claps(TRUE, places)))


def test_speech_from_the_room_is_refused():
    with pytest.raises(Unsettled, match="each end"):
        spacing(DRAWN, record(TRUE, (syllables(3), at(40))))
