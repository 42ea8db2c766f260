"""Who has the floor, and each source's level and silence."""

import numpy as np
import pytest
from commands import follow, lines, locate
from physics import (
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

from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.fusion.sources import Source
from hearwhere.edge.voices.floor import Floor

BOARD = {"array": [SQUARE]}


def speakers(*scripts, speech=(0.9, 0.9, 0.9)):
    """A script has a # for each step in which its source sounds."""
    floor, found = Floor(), ""
    for step in range(1, len(scripts[0]) + 1):
        sources = []
        for number, script in enumerate(scripts):
            if "#" in script[:step]:
                silent_s = STEP_S * (step - len(script[:step].rstrip(".")))
                place = 0.0, 1.0, None, None, None, None, {}
                sound = speech[number], -30.0, silent_s
                sources.append(Source(number + 1, silent_s < 0.55, 0.9, *place, *sound))
        found += str(floor.speaker(sources[:: (-1) ** step], step * STEP_S) or ".")
    return found


def test_the_floor_stays_with_one_of_two_who_talk_at_once():
    first, second = ("###" + "." * 15) * 4, "." + "#." * 35 + "#"
    assert speakers(first, second) == "1" * 72


def test_the_floor_passes_soon_to_whoever_speaks_in_a_pause_and_stays_through_silence():
    assert speakers("###" + "." * 37, "." * 14 + "##" + "." * 24) == "1" * 15 + "2" * 25
    assert speakers("###" + "." * 37, "." * 14 + "#" + "." * 25) == "1" * 40


def test_the_floor_passes_at_last_to_someone_who_cut_in():
    assert speakers("#" * 10 + "." * 30, "." * 5 + "#" * 35) == "1" * 33 + "2" * 7


@pytest.mark.parametrize("other", [0.45, None])
def test_another_sound_never_has_the_floor(other):
    found = speakers("." * 5 + "#" + "." * 34, "#" * 40, speech=(0.9, other))
    assert found == "." * 5 + "1" * 35


def bursts(seconds, seed, level_db):
    """White noise that is on for two steps in four."""
    on = np.arange(round(seconds * RATE)) // 2048 % 2
    return on * hiss(on.shape, 10 ** (level_db / 20), seed)


@pytest.mark.parametrize("level_db", [-50, -20])
def test_the_level_is_the_rms_at_the_microphones(level_db, tmp_path):
    audio = record(BOARD, (bursts(2, 2, level_db), at(40, 0.5))) + 0.2
    assert follow(BOARD, audio)[-1].sources[0].level_db == pytest.approx(level_db, abs=2.5)
    (clip,) = lines("locate", save_rig(tmp_path, BOARD), save_audio(tmp_path, audio))
    assert clip["sources"][0]["level_db"] == pytest.approx(level_db, abs=2.5)


def test_two_at_once_have_their_own_levels():
    alone = [
        record(BOARD, (syllables(5, n) * gain, at(a))) for n, gain, a in ((1, 1, 0), (2, 0.3, 120))
    ]
    together = {
        angular_distance(s.azimuth_deg, 0) > 60: s for s in follow(BOARD, sum(alone))[-1].sources
    }
    for which, audio in enumerate(alone):
        own = follow(BOARD, audio)[-1].sources[0].level_db
        assert together[which].level_db == pytest.approx(own, abs=4)


def test_silent_s_counts_from_the_last_sound():
    steps = follow(BOARD, record(BOARD, (np.pad(syllables(1), (0, 3 * RATE)), at(40))))
    assert min(step.sources[0].silent_s for step in steps[4:12]) == 0
    assert steps[-1].sources[0].silent_s == pytest.approx(3.1, abs=0.25)


def test_a_voice_comes_first_and_has_the_floor_beside_a_louder_bang(speech, tmp_path):
    time = np.arange(6 * RATE) / RATE
    bang = hiss(time.shape, 1.0) * np.exp(-((time - 0.2) % 1.3) / 0.03)
    talk = np.pad(speech[0][: 3 * RATE], (RATE, 2 * RATE))
    audio = record(BOARD, (talk, at(40)), (bang, at(-60)))
    rig, clip = save_rig(tmp_path, BOARD), save_audio(tmp_path, audio)
    (located,) = lines("locate", rig, clip)
    steps = lines("run", rig, "--input", clip)
    for voice, other in (located["sources"], sorted(steps[-1]["sources"], key=lambda s: -s["id"])):
        assert angular_distance(voice["azimuth_deg"], 40) < 3 and voice["speech"] > 0.6
        assert angular_distance(other["azimuth_deg"], -60) < 3 and other["speech"] < 0.4
    assert {step["speaker"] for step in steps if step["t"] < 1} == {None}
    assert {step["speaker"] for step in steps if step["t"] > 1.6} == {voice["id"]}


def test_those_who_take_turns_in_a_clip_each_have_their_whole_level():
    turns = [(np.pad(bursts(1, n, -30), (n * RATE, (2 - n) * RATE)), at(100 * n)) for n in range(3)]
    levels = [source.level_db for source in locate(BOARD, record(BOARD, *turns))]
    assert levels == pytest.approx([-30] * 3, abs=5) and np.mean(levels) > -33
