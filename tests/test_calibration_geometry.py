"""Arrays' poses, against the ones that made the sound."""

import functools

import numpy as np
import pytest
import soundfile
import soxr
import tomli
from clapping import LINE, calibrate, claps, pose_errors, room, scattered, solved
from physics import RATE, at, hiss, propagate, record, syllables

from hearwhere.calibration.geometry import calibrate_geometry
from hearwhere.calibration.mount import calibrate_mount
from hearwhere.calibration.outcome import Unsettled
from hearwhere.calibration.solving.bundle import Bundle
from hearwhere.calibration.solving.layout import Tape
from hearwhere.edge.rig.load import build_rig, rotation

TAPE = Tape(0, 2, 7.406)
SKETCH, ONE_CLOCK = room(wrong=True), room(apart=False, wrong=True)


@functools.cache
def in_the_room():
    return claps(room(), scattered(20))


def geometry(tables, audio, tapes=(TAPE,), marks=None):
    return solved(calibrate_geometry, tables, audio, list(tapes), marks)


def drifting(audio):
    """Each board on its own clock; the second starts nearly one beat of the claps later."""
    boards = [
        soxr.resample(audio[first : first + 4, start:].T, RATE, RATE * (1 + ppm * 1e-6)).T
        for first, start, ppm in ((0, 0, 0), (4, 5500, 90), (8, 700, -70))
    ]
    return np.vstack([board[:, : min(b.shape[1] for b in boards)] for board in boards])


def test_the_command_places_three_boards_on_drifting_clocks(tmp_path):
    options = "--distance", "east", "west", TAPE.metres
    done, report = calibrate(tmp_path, "geometry", SKETCH, drifting(in_the_room()), *options)
    assert done.returncode == 0, done.stderr
    tables = tomli.loads((tmp_path / "new.toml").read_text())
    metres, degrees = pose_errors(tables, room())
    assert metres < 0.015 and degrees < 0.4 and pose_errors(SKETCH, room())[0] > 0.2
    # It stays in the sketch's frame.
    middles = [build_rig(own).mics.mean(axis=0) for own in (tables, SKETCH)]
    np.testing.assert_allclose(*middles, atol=0.005)
    assert report["facts"]["Delays between arrays used"] != "none"


def test_one_clock_needs_no_tape():
    metres, degrees = pose_errors(geometry(ONE_CLOCK, in_the_room(), ())[1], room())
    assert metres < 0.02 and degrees < 0.4


@pytest.mark.parametrize("samples", [40, 5000])
def test_separate_boards_that_the_rig_puts_on_one_device_are_refused(samples):
    audio = in_the_room().copy()
    audio[4:8] = np.roll(audio[4:8], samples, axis=1)
    with pytest.raises(Unsettled, match="its own `device`"):
        geometry(ONE_CLOCK, audio, ())


def test_a_late_board_on_a_robot_is_refused():
    arrays = [{**LINE, "position": [0, 0.2 * side, 0], "yaw_deg": 35 * side} for side in (1, -1)]
    places = [at(angle, 1 + angle % 3 / 2, 0) for angle in range(0, 360, 19)]
    audio = claps({"array": arrays}, places)
    geometry({"array": arrays}, audio, ())
    audio[4:] = np.roll(audio[4:], 3, axis=1)
    with pytest.raises(Unsettled, match="do not share a clock"):
        geometry({"array": arrays}, audio, ())


def test_a_clock_that_jumps_is_not_trusted():
    audio = in_the_room().copy()
    audio[4:8, 4 * RATE :] = audio[4:8, 4 * RATE - 40 : -40].copy()
    outcome, tables = geometry(SKETCH, audio)
    assert outcome.facts["Delays between arrays used"] == "none", outcome.facts
    assert pose_errors(tables, room())[0] < 0.1


def test_speech_will_do(speech_folder):
    voice, rate = soundfile.read(speech_folder / "0-0.wav")
    voice = np.resize(soxr.resample(voice, rate, RATE), 20 * 12 * 1024)
    words = 0.1 * (voice + np.roll(voice, 1500) + np.roll(voice, 3700)).reshape(
        20, -1
    )  # no clean stops
    talk = [record(room(), sound) for sound in zip(words, scattered(20), strict=True)]
    outcome, tables = geometry(ONE_CLOCK, np.hstack(talk))
    metres, degrees = pose_errors(tables, room())
    assert metres < 0.08 and degrees < 2 and "Stretches of speech used" in outcome.facts


def robot(yaws, shift=0.0, apart=False):
    arrays = [
        {"name": name, **LINE, "position": [x, y, 0], "yaw_deg": yaw}
        | ({"device": name} if apart else {})
        for name, x, y, yaw in zip("ab", (shift, 0), (0.2 + shift, -0.2), yaws, strict=True)
    ]
    return {"array": arrays}


AROUND = [at(47 * n, 0.7 + 0.08 * n) for n in range(18)]


def test_two_arrays_on_a_robot():
    truth = robot((40, -50))
    metres, degrees = pose_errors(
        geometry(robot((47, -43), 0.03), claps(truth, AROUND), ())[1], truth
    )
    assert metres < 0.004 and degrees < 0.7


def test_lines_in_a_row_need_claps_on_one_side():
    with pytest.raises(Unsettled, match="only in front"):
        geometry(robot((0, 0)), claps(robot((6, 4)), AROUND), ())


def test_marks_settle_what_two_separate_arrays_cannot():
    truth, sketch = robot((40, -50), apart=True), robot((46, -44), 0.03, apart=True)
    marks = np.array([at(angle, 0.8 + 0.9 * (n % 2)) for n, angle in enumerate(range(-80, 81, 20))])
    audio = claps(truth, marks[::-1])
    with pytest.raises(Unsettled, match="any two bearings cross"):
        geometry(sketch, audio, [Tape(0, 1, 0.4)])
    metres, degrees = pose_errors(
        geometry(sketch, audio, [Tape(0, 1, 0.4)], marks)[1], truth, False
    )
    assert metres < 0.01 and degrees < 0.7


@pytest.mark.parametrize(
    ("places", "words"),
    [
        ([[3, 3, 1.4]] * 10, "one spot"),
        (np.linspace([1, 1.5, 1.4], [7, 4, 1.4], 12), "along one line"),
        (scattered(5), "too few claps"),
        (np.random.default_rng(0).normal([5, 3.5, 1.4], [0.6, 0.5, 0], (12, 3)), "uncertain by"),
    ],
)
def test_claps_that_cannot_settle_it_are_refused(places, words):
    with pytest.raises(Unsettled, match=words):
        geometry(SKETCH, claps(room(), places))


@pytest.mark.parametrize(
    ("tables", "tapes", "words"),
    [
        (SKETCH, [], "cannot tell the rig's size"),
        (SKETCH, [Tape(0, 2, 74.0)], "Give it in metres"),
        (SKETCH, [Tape(0, 2, 6.7)], "contradicts the sound"),
        (ONE_CLOCK, [Tape(0, 2, 7.9)], r"contradicts the sound, which makes it 7\.4"),
        (ONE_CLOCK, [TAPE, Tape(0, 1, 4.45), Tape(1, 2, 4.16)], "contradicts"),
        ({"array": SKETCH["array"][:1]}, [], "edge-calibrate mount"),
    ],
)
def test_tapes_that_are_missing_or_wrong_are_refused(tables, tapes, words):
    with pytest.raises(Unsettled, match=words):
        geometry(tables, in_the_room(), tapes)


def test_the_solver_states_the_covariance_that_the_whole_problem_has():
    rng = np.random.default_rng(0)
    by_shared, by_own = rng.normal(size=(7, 5, 3)), 30 * rng.normal(size=(7, 5, 2))
    heard = rng.normal(size=(7, 5))
    bundle = Bundle(
        lambda shared, own: by_shared @ shared + (by_own @ own[..., None])[..., 0] - heard,
        lambda shared: shared / 1e3,
    )
    shared, own = bundle.solve(np.zeros(3), np.zeros((7, 2)))
    blocks = np.einsum("st,sro->srto", np.eye(7), by_own).reshape(35, 14)
    whole = np.hstack([by_shared.reshape(35, 3), blocks])
    np.testing.assert_allclose(
        shared, np.linalg.lstsq(whole, heard.ravel(), None)[0][:3], atol=1e-3
    )
    expected = np.linalg.inv(whole.T @ whole)[:3, :3]
    np.testing.assert_allclose(bundle.covariance(shared, own), expected, atol=1e-4)


def drive(spin):
    """A line turned 14 degrees on its base, which loops near a talker or turns on the spot."""
    times = np.arange(0, 24.1, 0.125)
    phase = 2 * np.pi * times / 24
    x, y = np.array([2 * np.sin(phase), 1.2 * np.sin(2 * phase)]) * (not spin)
    yaws = np.degrees(phase if spin else np.arctan2(2.4 * np.cos(2 * phase), 2 * np.cos(phase)))
    mics = build_rig({"array": [{**LINE, "position": [0.1, 0, 0], "yaw_deg": 14}]}).mics
    talk, audio, fade = syllables(25), np.zeros((4, 25 * RATE)), np.hanning(RATE // 4)
    for t, *spot, yaw in np.column_stack([times, x, y, yaws])[1:]:
        span = slice(round((t - 0.125) * RATE), round((t + 0.125) * RATE))
        here = mics @ rotation(yaw).T + [*spot, 0]
        audio[:, span] += propagate(talk[span], np.array([3, 1, 0]), here) * fade
    return audio + hiss(audio.shape), np.column_stack([times, x, y, yaws])


def test_mount_finds_the_yaw_on_the_base(tmp_path):
    (audio, poses), tables = drive(spin=False), {"array": [{**LINE, "position": [0.1, 0, 0]}]}
    np.savetxt(tmp_path / "poses.csv", poses, delimiter=",", header="t,x,y,yaw_deg", comments="")
    done, _ = calibrate(tmp_path, "mount", tables, audio, "--poses", "poses.csv")
    assert done.returncode == 0, done.stderr
    array = tomli.loads((tmp_path / "new.toml").read_text())["array"][0]
    assert array["yaw_deg"] == pytest.approx(14, abs=2) and array["position"] == [0.1, 0, 0]
    assert abs(array["yaw_deg"] - 14) / 2 < array["yaw_std_deg"] < 3.5
    assert "position_std_m" not in array


def test_turning_on_the_spot_cannot_give_it():
    with pytest.raises(Unsettled, match="on the spot"):
        solved(calibrate_mount, {"array": [{**LINE, "position": [0.1, 0, 0]}]}, *drive(spin=True))
