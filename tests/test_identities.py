"""People who move quickly, take turns and fall silent keep their own ids."""

import numpy as np
import pytest
from commands import follow
from physics import LINE, RATE, SQUARE, angular_distance, at, hiss, moving, record, syllables

from hearwhere.edge.rig.load import build_rig

BOARD, ONE_LINE = {"array": [SQUARE]}, {"array": [LINE]}


def heard_at(steps, azimuth_deg, start, end):
    """The times and ids of the active sources near an azimuth."""
    return [
        (step.t, source.id)
        for step in steps
        for source in step.sources
        if start < step.t <= end
        and source.active
        and angular_distance(source.azimuth_deg, azimuth_deg) < 5
    ]


def in_turns(tables, azimuths, starts, lasting_s, seconds):
    talks = [
        (
            np.pad(syllables(lasting_s, n), (round(start * RATE), RATE * seconds))[
                : RATE * seconds
            ],
            at(a),
        )
        for n, (a, start) in enumerate(zip(azimuths, starts, strict=True))
    ]
    steps = follow(tables, record(tables, *talks))
    return steps, [
        heard_at(steps, a, s, s + lasting_s) for a, s in zip(azimuths, starts, strict=True)
    ]


@pytest.mark.parametrize(
    ("tables", "course"),
    [
        (ONE_LINE, lambda t: 25 * np.sin(2.6 * t)),
        (BOARD, lambda t: 170 + 35 * np.sin(2.8 * t)),
        (BOARD, lambda t: 100 * t),
        (BOARD, lambda t: 50 * np.sin(np.pi / 2 * np.clip(t - 3, 0, 1)) ** 2),
    ],
    ids=["sways at a line", "sways at a board", "circles", "darts"],
)
def test_a_lively_person_is_one_source(tables, course):
    mics, height = build_rig(tables).mics, 0.3 * (tables is BOARD)
    audio = moving(syllables(6), lambda t: at(course(t), 0.7, height), lambda t: mics, 1 / 32)
    steps = follow(tables, audio)[8:]
    assert {tuple(source.id for source in step.sources) for step in steps} == {(1,)}
    assert (
        np.mean([angular_distance(step.sources[0].azimuth_deg, course(step.t)) for step in steps])
        < 8
    )


def test_a_held_track_gives_up_its_slot_and_is_remembered():
    azimuths = (10, 100, -150, 55, -60, -105) * 2
    starts = 0.3 + 1.2 * np.arange(12)
    steps, turns = in_turns(BOARD, azimuths, starts, 1.0, 15)
    assert [{id_ for _, id_ in turn} for turn in turns] == [{n} for n in (1, 2, 3, 4, 5, 6) * 2]
    assert max(turn[0][0] - start for turn, start in zip(turns, starts, strict=True)) < 0.4
    assert max(len(step.sources) for step in steps) == 4


def test_claps_from_many_places_are_each_reported():
    azimuths = np.arange(7) * 50 - 160
    clap = hiss(2000, 0.3) * np.exp(-np.arange(2000) / 60)
    claps = [(np.pad(clap, (RATE * n, RATE * (8 - n))), at(a)) for n, a in enumerate(azimuths, 1)]
    steps = follow(BOARD, record(BOARD, *claps))
    ids = [heard_at(steps, a, n, n + 0.4)[0][1] for n, a in enumerate(azimuths, 1)]
    assert ids == list(range(1, 8))


def test_an_id_returns_within_a_minute_and_no_later():
    steps, turns = in_turns(BOARD, (30, 150, 30, 150), (0, 2, 58, 70), 1.5, 72)
    assert [{id_ for _, id_ in turn} for turn in turns] == [{1}, {2}, {1}, {3}]
    assert not any(step.sources for step in steps if 13 < step.t < 58)


@pytest.mark.parametrize("apart_deg", [12, 20, 30])
@pytest.mark.parametrize("tables", [ONE_LINE, BOARD], ids=["line", "board"])
def test_neighbours_who_take_turns_keep_their_ids(tables, apart_deg):
    _, turns = in_turns(tables, (5, 5 + apart_deg) * 2, (0, 2, 4, 6), 1.9, 8)
    assert [{id_ for _, id_ in turn} for turn in turns] == [{1}, {2}, {1}, {2}]


def test_a_silent_talker_s_track_stays_while_music_plays_elsewhere():
    time = np.arange(9 * RATE) / RATE
    pitch = 220 * 2 ** (np.floor(time * 4) % 5 / 6)
    notes = sum(np.sin(2 * np.pi * k * pitch * time) / k for k in range(1, 12))
    music = 0.05 * notes * np.exp(-(time % 0.25) / 0.1) * (time > 2.5)
    steps = follow(BOARD, record(BOARD, (syllables(9, spans=[(0, 2)]), at(40)), (music, at(80))))
    held = [source for step in steps for source in step.sources if source.id == 1 and step.t > 3]
    assert len(held) > 80 and not any(source.active for source in held)
    assert max(angular_distance(source.azimuth_deg, 40) for source in held) < 5
    assert {id_ for _, id_ in heard_at(steps, 80, 2.5, 9)} == {2}
