"""Several talkers, the robot's own noise and motion, and microphones that fail."""

import numpy as np
import pytest
import soundfile
from commands import follow, lines, locate, refusal
from physics import (
    LINE,
    RATE,
    SQUARE,
    angular_distance,
    at,
    drive,
    hiss,
    moving,
    record,
    save_audio,
    save_rig,
    syllables,
)

from hearwhere.edge.api import Hearing
from hearwhere.edge.demo.replay import FOLDER
from hearwhere.edge.rig.load import build_rig

BOARD, ONE_LINE = {"array": [SQUARE]}, {"array": [LINE]}


def active(step):
    return [source for source in step.sources if source.active]


def near(step, azimuth_deg, within=6):
    return [s for s in active(step) if angular_distance(s.azimuth_deg, azimuth_deg) < within]


def fan(seconds, start=0.0):
    return hiss(round(seconds * RATE), 0.02, seed=7) * (
        np.arange(round(seconds * RATE)) >= start * RATE
    )


def test_four_talkers_at_once():
    azimuths = (-150, -60, 25, 110)
    audio = record(BOARD, *((syllables(4, seed), at(a, 2, 0.5)) for seed, a in enumerate(azimuths)))
    last = follow(BOARD, audio)[-1]
    assert [len(near(last, azimuth)) for azimuth in azimuths] == [1, 1, 1, 1]
    assert len({source.id for source in last.sources}) == 4
    assert sorted(round(s.azimuth_deg / 5) * 5 for s in locate(BOARD, audio)) == list(azimuths)


def test_a_track_starts_quickly_and_keeps_its_id_through_a_pause():
    speech = syllables(9, spans=[(1, 2.5), (7.7, 9)])
    steps = follow(ONE_LINE, record(ONE_LINE, (speech, at(-25))))
    assert next(s.t for s in steps if near(s, -25)) - np.flatnonzero(speech)[0] / RATE < 0.3
    assert {source.id for step in steps for source in step.sources} == {1}
    assert all(len(s.sources) == 1 and not active(s) for s in steps if 3.5 < s.t < 7.6)
    assert near(steps[-1], -25)


def test_a_track_does_not_slide_to_the_next_talker():
    first, second = syllables(5, 1, spans=[(0, 2.5)]), syllables(5, 2, spans=[(2.5, 5)])
    last = follow(ONE_LINE, record(ONE_LINE, (first, at(5)), (second, at(30))))[-1]
    assert [(s.id, s.active, round(s.azimuth_deg / 5) * 5) for s in last.sources] == [
        (2, True, 30),
        (1, False, 5),
    ]


def test_a_walker_is_followed_past_someone_who_stands():
    mics = build_rig(BOARD).mics
    walker = moving(syllables(8, 1), lambda t: at(15 * t - 60, 2, 0.5), lambda t: mics)
    steps = follow(BOARD, walker + record(BOARD, (syllables(8, 2), at(0, 2, 0.5))))
    for azimuth_at in (lambda t: 15 * t - 60, lambda t: 0):
        ids = {near(step, azimuth_at(step.t), 4)[0].id for step in (steps[25], steps[-1])}
        assert len(ids) == 1


def test_crossing_bearings_make_no_phantoms():
    arrays = [{**LINE, "position": [0, y, 0], "device": f"usb{y}"} for y in (-1, 1)]
    tables, places = (
        {"array": arrays, "area": {"x": [0, 6]}},
        np.array([[1.2, 0, 0], [3.5, 0.2, 0]]),
    )
    audio = record(tables, *((syllables(4, seed), place) for seed, place in enumerate(places)))
    steps = follow(tables, audio)[20:]
    for sources in [locate(tables, audio), *map(active, steps[::6])]:
        found = np.array(sorted(source.position for source in sources))
        assert found.shape == places.shape and np.abs(found - places).max() < 0.35


def test_a_fan_is_neither_reported_nor_pulls():
    audio = record(BOARD, (fan(9), at(100, 0.5)), (syllables(9, spans=[(3, 9)]), at(40, 2, 0.5)))
    steps = [step for step in follow(BOARD, audio) if step.t > 5]
    assert all(len(step.sources) == 1 and near(step, 40, 3) for step in steps)
    assert [
        angular_distance(source.azimuth_deg, 40) < 3
        for source in locate(BOARD, audio[:, -2 * RATE :])
    ] == [True]


def test_a_machine_that_rattles_is_background_too():
    rattle = fan(9) * (0.3 + 3 * (np.arange(9 * RATE) % 500 < 60))
    steps = follow(BOARD, record(BOARD, (rattle, at(100, 0.5))))
    assert not any(step.sources for step in steps if step.t > 5)


def test_a_hiss_that_starts_is_reported_and_fades_unless_kept():
    audio = record(BOARD, (fan(12, start=1), at(100, 1, 0.3)))
    steps = follow(BOARD, audio)
    assert near(steps[20], 100) and near(steps[35], 100) and not steps[-1].sources
    assert near(follow(BOARD, audio, keep_steady=True)[-1], 100)
    assert [angular_distance(s.azimuth_deg, 100) < 3 for s in locate(BOARD, audio[:, -RATE:])] == [
        True
    ]


@pytest.mark.parametrize("kind", ["clap", "alarm"])
def test_sounds_other_than_speech_are_reported(kind):
    time = np.arange(RATE) / RATE
    sound = hiss(RATE, 0.3) * np.exp(-time / 0.004)
    if kind == "alarm":
        sound = 0.1 * np.sin(2 * np.pi * 2100 * time) * np.minimum(time / 0.005, 1)
    steps = follow(BOARD, record(BOARD, (np.pad(sound, (RATE + 300, 0)), at(-70, 2, 0.4))))
    assert near(steps[20], -70) and not steps[14].sources


@pytest.mark.parametrize(
    ("shape", "sector", "silenced", "heard"),
    [(SQUARE, [170, -170], 178, 20), (LINE, [140, 160], 150, -30), (LINE, [90, 270], None, -30)],
)
def test_masked_sectors(shape, sector, silenced, heard):
    tables = {"array": [shape], "mask": [{"azimuth_deg": sector}]}
    sounds = [(syllables(3, n), at(a)) for n, a in enumerate((heard, silenced)) if a is not None]
    audio = record(tables, *sounds)
    for sources in (follow(tables, audio)[-1].sources, locate(tables, audio)):
        assert [angular_distance(source.azimuth_deg, heard) < 4 for source in sources] == [True]


def test_the_robot_ignores_its_own_voice_but_not_someone_who_talks_over_it():
    tables = {"array": [{**SQUARE, "playback_channel": 4}]}
    own, person = syllables(7, 1), 2 * syllables(7, 2, spans=[(4, 7)])
    audio = record(tables, (own, at(180, 0.3)), (person, at(45, 2, 0.5)))
    assert near(follow(tables, audio)[40], 180)  # with nothing on the playback channel
    audio[4] = np.roll(own, -100)
    steps = follow(tables, audio)
    assert not any(near(step, 180, 20) for step in steps) and near(steps[-1], 45)


def test_turning_settles_the_side_and_the_track_holds_still():
    audio, poses = drive(lambda t: (0, 0, 170 + 30 * max(t - 1, 0)), at(20), 6, ONE_LINE)
    steps = follow(ONE_LINE, audio, poses)
    assert angular_distance(steps[12].sources[0].mirror_deg, 20) < 3
    for step in steps[40:]:
        (source,) = step.sources
        assert (source.id, source.mirror_deg, source.position) == (1, None, None)
        assert angular_distance(source.azimuth_deg, 20) < 5


def test_driving_gives_a_position_from_one_array(tmp_path):
    audio, poses = drive(
        lambda t: (0.4 * t, 0, 20 * np.sin(t)), np.array([2.0, 1.5, 0]), 8, ONE_LINE
    )
    rows = [
        "Yaw_deg;t;x;y;battery",
        *(f"{a:.3f};{t:.1f};{x:.3f};{y};12" for t, x, y, a in poses[::-3]),
    ]
    (tmp_path / "poses.csv").write_text("\r\n".join(rows).replace(".", ","), encoding="utf-8-sig")
    arguments = "--input", save_audio(tmp_path, audio), "--poses", tmp_path / "poses.csv"
    (source,) = lines("run", save_rig(tmp_path, ONE_LINE), *arguments)[-1]["sources"]
    assert np.linalg.norm(np.subtract(source["position"], [2, 1.5, 0])) < 0.1
    assert angular_distance(source["azimuth_deg"], np.degrees(np.arctan2(1.5, 2 - 3.2))) < 4


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("t,x,y,yaw\n0,0,0,0", "no column yaw_deg"),
        ("t,x,y,yaw_deg\n0,0,,0", "line 2: y is ''"),
        ("t,x,y,yaw_deg\n1700000000,0,0,0\n1700000001,0,0,0", "seconds from the start"),
        ("t,x,y,yaw_deg\n0,0,0,0\n0,1,0,0", "second pose"),
        ("t,x,y,yaw_deg\n0,0,0,0\n0.1,40,0,0", "metres"),
        ("t,x,y,yaw_deg\n", "no rows"),
    ],
)
def test_a_bad_pose_file_names_its_cause(tmp_path, text, words):
    (tmp_path / "poses.csv").write_text(text)
    arguments = (
        "--input",
        save_audio(tmp_path, np.zeros((4, RATE))),
        "--poses",
        tmp_path / "poses.csv",
    )
    message = refusal("run", save_rig(tmp_path, ONE_LINE), *arguments)
    assert "poses.csv" in message and words in message


FAULTS = {
    "dead": lambda channel: 0 * channel + 0.01,
    "clipping": lambda channel: np.clip(60 * channel, -1, 1),
    "inverted": lambda channel: -channel,
    "disconnected": lambda channel: hiss(len(channel), channel.std(), seed=3),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("tables", [ONE_LINE, BOARD], ids=["line", "board"])
def test_a_failed_microphone_is_left_out_and_reported(tables, fault):
    # Real speech has most of its power under 1 kHz.
    speech = np.convolve(syllables(12), np.hanning(12) / 5 + 0.05 * (np.arange(12) == 6), "same")
    audio = record(tables, (speech, at(35, 2, 0)))
    audio[1, 2 * RATE : 5 * RATE] = FAULTS[fault](audio[1, 2 * RATE : 5 * RATE])
    steps = follow(tables, audio)
    assert not steps[28].faults and not steps[-1].faults
    for step in steps[60:78]:
        assert step.faults == {"array1": {"1": fault}}
        assert [source.id for source in active(step)] == [1] and near(step, 35, 3)
    assert angular_distance(locate(tables, audio[:, 2 * RATE : 5 * RATE])[0].azimuth_deg, 35) < 3


def test_a_dead_array_is_reported_while_the_others_carry_on():
    arrays = [{**LINE, "name": f"at {y}", "position": [0, y, 0]} for y in (-1, 0.3, 1)]
    tables = {"array": arrays, "area": {"x": [0, 5]}}
    audio = record(tables, (syllables(2), at(20)))
    audio[4:8] = 0
    last = follow(tables, audio)[-1]
    assert last.faults == {"at 0.3": dict.fromkeys("0123", "dead")}
    assert np.linalg.norm(last.sources[0].position - at(20)) < 0.1


def test_two_who_take_turns_in_a_room_keep_their_ids_and_places():
    """The demo in a loop: each one's echoes must not lead the other's held track away."""
    audio = soundfile.read(FOLDER / "recording.flac")[0]
    steps = Hearing(FOLDER / "rig.toml").feed(np.tile(audio, (4, 1)))
    assert {source.id for step in steps for source in step.sources} == {1, 2}
    places = sorted(source.position[:2] for source in steps[-1].sources)
    assert np.array(places) == pytest.approx(np.array([[1.9, 3.3], [4.7, 1.6]]), abs=0.2)
