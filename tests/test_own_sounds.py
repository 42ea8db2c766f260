"""The robot's motors and loudspeaker are no sources, while people, claps and alarms still are."""

import numpy as np
import pytest
from commands import follow
from physics import RATE, SQUARE, angular_distance, at, hiss, moving, record

from hearwhere.edge.rig.load import build_rig, rotation

BOARD = {"array": [SQUARE]}
WITH_PLAYBACK = {"array": [{**SQUARE, "channels": [0, 1, 2, 3], "playback_channel": 4}]}


def shown(steps, start, end=np.inf):
    """For each step in a span, the azimuths of its sources."""
    return [[s.azimuth_deg for s in step.sources] for step in steps if start < step.t <= end]


def share_at(steps, azimuth_deg, start, end=np.inf):
    return np.mean(
        [
            any(
                s.active and angular_distance(s.azimuth_deg, azimuth_deg) < 10 for s in step.sources
            )
            for step in steps
            if start < step.t <= end
        ]
    )


def motor(seconds, seed):
    """It runs for two seconds in four."""
    time = np.arange(seconds * RATE) / RATE
    speed = np.clip(10 * np.sin(np.pi * time / 2), 0, 1)
    phase = 2 * np.pi * np.cumsum((280 + 45 * seed) * speed) / RATE
    whine = sum(np.sin(order * phase) / order for order in range(1, 9))
    return 0.02 * speed * (whine + hiss(time.shape, 0.6, seed))


def placed(signal, start_s, seconds):
    return np.pad(signal, (round(start_s * RATE), seconds * RATE))[: seconds * RATE]


def test_motors_that_stop_and_go_are_learnt_unless_steady_sounds_are_kept():
    audio = record(BOARD, (motor(18, 1), at(70, 0.2)), (motor(18, 2), at(-110, 0.25)))
    assert not any(shown(follow(BOARD, audio), 10))
    assert all(shown(follow(BOARD, audio, keep_steady=True), 10))


def test_motors_stay_background_while_the_robot_turns():
    audio = record(BOARD, (motor(18, 1), at(70, 0.2)))
    poses = [(time, 0, 0, 40 * time) for time in np.arange(0, 18.2, 0.1)]
    assert not any(shown(follow(BOARD, audio, poses), 10))


def test_a_talker_behind_a_learnt_motor_is_the_speaker(speech):
    sounds = (placed(motor(10, 1), 0, 14), at(70, 0.2)), (placed(speech[0], 10.5, 14), at(72))
    steps = follow(BOARD, record(BOARD, *sounds))
    assert not any(shown(steps, 9, 10.5)) and share_at(steps, 72, 11.2) > 0.9
    assert steps[-1].speaker == steps[-1].sources[0].id


@pytest.mark.parametrize("kind", ["claps", "beeps"])
def test_claps_and_beeps_from_one_place_are_never_learnt_and_never_the_speaker(kind):
    time = np.arange(20 * RATE) / RATE
    beeps = 0.05 * np.sin(2 * np.pi * 1800 * time) * (time % 0.5 > 0.3)
    claps = hiss(time.shape, 0.3) * np.exp(-((time - 0.3) % 0.5) / 0.006)
    steps = follow(BOARD, record(BOARD, (claps if kind == "claps" else beeps, at(-30))))
    assert share_at(steps, -30, 15) > 0.9
    assert all(step.speaker is None for step in steps)


def with_loudspeaker(speech, late_s, level):
    """The robot talks for five seconds, and someone at 40° for the last three and on."""
    # Reversed, since all of a synthesizer's voices share pieces of waveform.
    playback, talker = placed(speech[0][::-1], 0.3, 8), placed(speech[1], 2.5, 8)
    sound = level * 0.1 * np.tanh(10 * np.roll(playback, round(late_s * RATE)))
    audio = record(WITH_PLAYBACK, (sound, at(-120, 0.2)), (talker, at(40)))
    audio[4] = playback
    return follow(WITH_PLAYBACK, audio)


@pytest.mark.parametrize("late_s", [0.002, 0.25, -0.12])
def test_a_loud_distorting_loudspeaker_is_no_source_however_late_its_channel(speech, late_s):
    steps = with_loudspeaker(speech, late_s, level=10)
    assert all(angular_distance(a, 40) < 10 for own in shown(steps, 1.5) for a in own)
    assert share_at(steps, 40, 6, 7) > 0.9


def test_a_muted_loudspeaker_hides_nobody(speech):
    assert share_at(with_loudspeaker(speech, 0, level=0), 40, 3, 5) > 0.95


def test_a_noise_in_the_room_is_not_learnt_by_a_robot_that_turns_to_it():
    mics, time = build_rig(BOARD).mics, np.arange(8 * RATE) / RATE
    noise = hiss(time.shape, 0.03) * np.exp(-(time % 0.1) / 0.015)

    def yaw_deg(t):
        return min(60 * t, 70)

    audio = moving(noise, lambda t: at(70), lambda t: mics @ rotation(yaw_deg(t)).T)
    poses = [(t, 0, 0, yaw_deg(t)) for t in np.arange(0, 8.2, 0.05)]
    assert share_at(follow(BOARD, audio, poses), 70, 1) > 0.95
