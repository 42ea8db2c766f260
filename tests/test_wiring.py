"""Copied, inverted, late and swapped channels are named, and sound rigs are not."""

import functools
import re

import numpy as np
import pyroomacoustics as pra
import pytest
import tomli
from commands import command, follow, lines
from fakemachine import machine_fixture, rows  # noqa: F401
from physics import (
    LINE,
    RATE,
    SQUARE,
    angular_distance,
    at,
    hiss,
    propagate,
    record,
    save_audio,
    save_rig,
    syllables,
)
from scipy.signal import fftconvolve, resample_poly

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.frontend.stage import FrontEnd
from hearwhere.edge.frontend.wiring.spectra import Speech
from hearwhere.edge.rig.load import build_rig

ARRAYS = {
    "pair": {"ula": {"count": 2, "spacing": 0.04}},
    "line": LINE,
    "square": SQUARE,
    "tetrahedron": {"mics": [[0.02 * x, 0.02 * y, 0.02 * x * y] for x in (-1, 1) for y in (-1, 1)]},
    "grid": {"mics": [[0.04 * x, 0.04 * y, 0] for x in range(4) for y in range(4)]},
}
CENTRE = np.array([2.7, 2.2, 1.2])


@functools.cache
def _in_a_room(array, azimuth_deg, range_m, absorption, seed):
    room = pra.ShoeBox((6, 5, 2.8), RATE, materials=pra.Material(absorption), max_order=12)
    room.add_source(CENTRE + at(azimuth_deg, range_m, 0.1 * range_m))
    mics = build_rig({"array": [ARRAYS[array]]}).mics
    room.add_microphone_array((CENTRE + mics).T).compute_rir()
    voice = syllables(8, seed)
    heard = np.array([fftconvolve(voice, rir[0])[: len(voice)] for rir in room.rir])
    return 0.03 * heard / heard.std() + hiss(heard.shape, 3e-4, seed)


def in_a_room(array, azimuth_deg=50, range_m=1.5, absorption=0.3, seed=0):
    """Eight seconds of speech (mic, sample)."""
    return _in_a_room(array, azimuth_deg, range_m, absorption, seed).copy()


def watched(tables, audio, rate=RATE, dropouts=()):
    """`faults` after each step."""
    rig = build_rig(tables)
    front_end, history = FrontEnd(rig), []
    for step, block in enumerate(array_blocks(audio, rig, rate)):
        block.dropout = (step in dropouts,) * len(block.dropout)
        front_end.watch(block)
        history.append(front_end.monitor.faults)
    return history


def invert(audio, mics):
    audio[mics] *= -1
    return audio


def delay(audio, mics, samples=1):
    audio[mics] = np.roll(audio[mics], samples, axis=1)
    return audio


def swap(audio, mics):
    audio[mics] = audio[mics[::-1]]
    return audio


def copy(audio, mics, gain=1.0, noise=0.0):
    audio[mics[1:]] = gain * audio[mics[0]]
    return np.round(32768 * (audio + hiss(audio.shape, noise, seed=9))) / 32768


CASES = [
    ("line", invert, [2, 3], "inverted"),
    ("square", invert, [1, 3], "inverted"),
    ("pair", invert, [1], "inverted"),
    ("grid", invert, [4, 5, 6, 7, 12], "inverted"),
    ("line", delay, [2, 3], "late"),
    ("square", delay, [2, 3], "late"),  # the direct sound is that of another direction
    ("pair", delay, [1], "late"),
    ("tetrahedron", functools.partial(delay, samples=-3), [1], "early"),
    ("grid", delay, [8, 9, 10, 11, 12, 13, 14, 15], "late"),
    ("line", swap, [0, 2], "swapped"),
    ("grid", swap, [3, 9], "swapped"),
    ("line", copy, [0, 1, 2, 3], "copied"),
    ("square", copy, [0, 1], "copied"),
    ("tetrahedron", functools.partial(copy, gain=-0.6), [1, 3], "copied"),
    ("line", functools.partial(copy, gain=0.7, noise=3e-4), [1, 2], "copied"),
    ("square", functools.partial(copy, noise=3e-4), [0, 1, 2, 3], "copied"),
]


@pytest.mark.parametrize(("array", "fault", "mics", "word"), CASES)
def test_a_fault_is_named_in_eight_seconds_and_its_remedy_works(array, fault, mics, word, caplog):
    audio = fault(in_a_room(array), mics)
    faults = watched({"array": [ARRAYS[array]]}, audio)[-1]
    assert faults == {"array1": {str(mic): word for mic in mics}}
    if word != "copied":
        remedy = tomli.loads("\n".join(re.findall(r"`(\w+ = .*?)`", caplog.messages[-1])))
        assert remedy and not any(watched({"array": [ARRAYS[array] | remedy]}, audio))


def test_remedies_add_to_what_the_rig_already_corrects(caplog):
    audio = invert(delay(in_a_room("line"), [1, 3], 2), [0, 1])
    rig = {"array": [LINE | {"inverted": [0, 2], "delays_us": [0, 125, 0, 0]}]}
    assert watched(rig, audio)[-1]
    assert "`inverted = [0, 1]` and `delays_us = [0.0, 125.0, 0.0, 125.0]`" in caplog.messages[-1]


@pytest.mark.parametrize(("rate", "samples", "late_us"), [(8000, 1, 125.0), (48000, 4, 83.3)])
def test_delays_are_in_the_device_s_own_samples(rate, samples, late_us, caplog):
    audio = resample_poly(in_a_room("line"), rate, RATE, axis=1)
    assert not any(watched({"array": [LINE]}, audio, rate))
    watched({"array": [LINE]}, delay(audio, [1], samples), rate)
    assert f"`delays_us = [0.0, {late_us}, 0.0, 0.0]`" in caplog.messages[-1]


def in_the_open(array, place, noise=0.0):
    audio = record({"array": [array]}, (syllables(8), place))
    return audio + hiss(audio.shape, noise, seed=5)


SOUND = {
    "broadside": ("line", lambda: in_the_open(LINE, at(0))),
    "a pair at broadside": ("pair", lambda: in_the_open(ARRAYS["pair"], at(0))),
    "overhead": ("square", lambda: in_the_open(SQUARE, at(0, 0, 1.5), 1e-3)),
    "no noise": ("square", lambda: propagate(syllables(8), at(0), SQUARE["mics"])),
    "dry broadside": ("line", lambda: in_a_room("line", 0, absorption=0.9)),
    "endfire at 30 cm": ("line", lambda: in_a_room("line", 90, 0.3)),
    "its own loudspeaker": ("square", lambda: in_a_room("square", 20, 0.09)),
    "two talkers": ("square", lambda: in_a_room("square") + in_a_room("square", 130, seed=1)),
    "very live": ("tetrahedron", lambda: in_a_room("tetrahedron", absorption=0.08)),
    "gains": ("line", lambda: in_a_room("line") * [[1.5], [0.7], [1], [1.3]]),
    "a fan": ("square", lambda: in_a_room("square") + fan()),
}


def fan():
    return record({"array": [SQUARE]}, (hiss(8 * RATE, 0.01), at(200, 0.5)))


@pytest.mark.parametrize("scene", SOUND)
def test_a_sound_rig_is_not_blamed(scene):
    array, audio = SOUND[scene]
    assert not any(watched({"array": [ARRAYS[array]]}, audio()))


@pytest.mark.parametrize(("fault", "mics"), [(delay, [2, 3]), (invert, [0, 1]), (copy, [1, 2])])
def test_faults_show_without_a_room(fault, mics):
    assert watched({"array": [LINE]}, fault(in_the_open(LINE, at(55), 1e-3), mics))[-1]


def test_an_alarm_s_standing_waves_are_no_fault():
    time = np.arange(8 * RATE) / RATE
    room = pra.ShoeBox((6, 5, 2.8), RATE, materials=pra.Material(0.2), max_order=12)
    room.add_source(CENTRE + at(50, 2.0, 0.3))
    room.add_microphone_array((CENTRE + build_rig({"array": [SQUARE]}).mics).T).compute_rir()
    for pitch_hz in (700, 1300, 2100, 3100):
        gate = np.clip(50 * np.minimum(time % 0.4, 0.25 - time % 0.4), 0, 1)
        beeps = 0.05 * gate * np.sin(2 * np.pi * pitch_hz * time)
        audio = np.array([fftconvolve(beeps, rir[0])[: len(time)] for rir in room.rir])
        audio += hiss(audio.shape, 3e-4)
        assert not Speech.of(audio.astype(np.float32), RATE).is_telling
        assert not any(watched({"array": [SQUARE]}, audio))


def test_millimetres_of_misplacement_are_no_fault():
    rng, mics = np.random.default_rng(0), np.array(SQUARE["mics"])
    for _ in range(5):
        drawn = mics + rng.uniform(-0.002, 0.002, mics.shape) * [1, 1, 0]
        assert not any(watched({"array": [{"mics": drawn.tolist()}]}, in_a_room("square")))


@pytest.mark.parametrize("fault", [invert, delay])
def test_the_commands_give_the_fault_and_no_guess(tmp_path, fault):
    rig = save_rig(tmp_path, {"array": [LINE]})
    clip = save_audio(tmp_path, fault(in_a_room("line"), [2, 3]))
    steps = lines("run", rig, "--input", clip)
    first = next(index for index, step in enumerate(steps) if "faults" in step)
    assert fault is invert or steps[first - 1]["sources"]  # a wrong track, which must not be held
    for step in steps[first:]:
        assert (step["sources"], step["health"]["bad_channels"]) == ([], [2, 3])
    done = command("edge-localize", "locate", rig, clip)
    assert '"sources":[],"faults":' in done.stdout and "[[array]]" in done.stderr


def test_a_large_board_goes_on_without_its_late_channels():
    last = follow({"array": [ARRAYS["grid"]]}, delay(in_a_room("grid"), [2, 3, 6, 7], 2))[-1]
    assert last.health.bad_channels == (2, 3, 6, 7)
    assert angular_distance(last.sources[0].azimuth_deg, 50) < 4


def test_only_the_miswired_array_of_several_is_blamed():
    tables = {"array": [LINE | {"name": "a"}, SQUARE | {"name": "b", "position": [0, 1, 0]}]}
    line, square = in_a_room("line"), in_a_room("square")
    late = watched(tables, np.vstack([line, delay(square, [2, 3])]))
    assert late[-1] == {"b": {"2": "late", "3": "late"}}
    twice = watched(tables, np.vstack([line, line]))
    assert twice[-1] == dict.fromkeys("ab", dict.fromkeys("0123", "copied"))


def test_mono_needs_no_speech_and_clears():
    noise = hiss((4, 3 * RATE), 0.02)
    noise[:, :RATE] = noise[0, :RATE]
    history = watched({"array": [LINE]}, noise)
    assert history[2] == {"array1": dict.fromkeys("0123", "copied")} and not history[-1]


def test_a_dropout_has_the_wiring_checked_again():
    sound, slipped = in_a_room("line"), delay(in_a_room("line"), [2, 3])
    history = watched({"array": [LINE]}, np.hstack([sound, slipped, sound]), dropouts=(125, 250))
    assert [bool(history[step]) for step in (124, 249, -1)] == [False, True, False]


def test_a_fault_that_begins_without_a_dropout_is_found_at_the_next_check():
    sound, inverted = in_a_room("pair"), invert(in_a_room("pair"), [1])
    audio = np.hstack([sound, *[inverted] * 24])
    assert watched({"array": [ARRAYS["pair"]]}, audio)[-1] == {"array1": {"1": "inverted"}}


@pytest.mark.parametrize("level", [0.0, 0.013])
def test_a_board_that_gives_a_constant_is_dead_until_sound_returns(level):
    speech, silence = in_a_room("line")[:, :RATE], np.full((4, RATE), level)
    audio = np.hstack([speech, silence, speech, *[silence] * 3, speech])
    steps = follow({"array": [LINE]}, audio)
    bad = [step.t for step in steps if step.health.bad_channels == (0, 1, 2, 3)]
    assert (bad[0], bad[-1]) == pytest.approx((5.05, 6.0), abs=0.15)
    assert not steps[-1].faults and angular_distance(steps[-1].sources[0].azimuth_deg, 50) < 6


def test_a_clip_is_dead_only_if_all_of_it_is_silence(tmp_path):
    zeros, speech = np.zeros((4, 3 * RATE)), in_a_room("line")[:, :RATE]
    padded = save_audio(tmp_path, np.hstack([zeros, speech, zeros]), "padded.wav")
    rig = save_rig(tmp_path, {"array": [LINE]})
    dead, heard = lines("locate", rig, save_audio(tmp_path, zeros), padded)
    assert dead["faults"] == {"array1": dict.fromkeys("0123", "dead")}
    assert "faults" not in heard and angular_distance(heard["sources"][0]["azimuth_deg"], 50) < 6


@pytest.mark.parametrize(
    ("audio", "status", "words"),
    [
        (lambda: hiss((4, 8 * RATE), 0.001), "skip", "nobody spoke"),
        (lambda: in_a_room("line"), "ok", "no copied"),
        (lambda: delay(in_a_room("line"), [2, 3]), "fail", "delays_us = [0.0, 0.0, 62.5, 62.5]"),
    ],
)
def test_doctor_listens_on_once_someone_speaks(machine, tmp_path, audio, status, words):
    machine.add(1, "Board", np.tile(audio(), 2))
    rig = save_rig(tmp_path, {"array": [LINE | {"device": "hw:CARD=Board"}]})
    findings = rows("doctor", rig, "--only", "devices", "--seconds", 1)
    (wiring,) = (finding for finding in findings if finding["check"] == "wiring")
    assert wiring["status"] == status and words in wiring["detail"] + wiring["remedy"]
