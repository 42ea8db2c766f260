"""Separated audio and utterances, against sound from first principles."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from physics import (
    LINE,
    RATE,
    SQUARE,
    angular_distance,
    at,
    hiss,
    moving,
    propagate,
    record,
    save_audio,
)
from scipy.signal import butter, fftconvolve, sosfiltfilt
from talkers import clarity_db, lag, talk, two_talkers

from hearwhere.edge.api import Hearing, InputError, Source
from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.demo.replay import FOLDER
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.load import build_rig, rotation
from hearwhere.edge.voices import hermitian
from hearwhere.edge.voices.frames import BINS, HOP
from hearwhere.edge.voices.separated import joined
from hearwhere.edge.voices.utterances import LONGEST_S, Segmenter

BOARD = {"array": [SQUARE]}


def separate(tables, audio, poses=(), damage=lambda blocks: blocks, method="direct-path"):
    rig = build_rig(tables)
    localizer = Localizer(rig, load_method(method, rig, Options()), separate=True)
    for pose in poses:
        localizer.add_pose(*pose)
    steps = [localizer.step(block) for block in damage(array_blocks(audio, rig))]
    return steps, joined([*(step.audio for step in steps), localizer.finish()])


def channel_at(steps, azimuth_deg):
    nearest = min(steps[-1].sources, key=lambda s: angular_distance(s.azimuth_deg, azimuth_deg))
    return nearest.channel


def best_db(sound, dry, *span):
    return max(clarity_db(channel, dry, *span) for channel in sound.channels if channel.any())


def low_passed(signal):
    return sosfiltfilt(butter(12, 5000, fs=RATE, output="sos"), signal)


def click(signal):
    """The peak above 7 kHz over the peak, for a scene that has no sound up there."""
    above = sosfiltfilt(butter(8, 7000, "high", fs=RATE, output="sos"), signal)
    return np.abs(above[..., 2000:-2000]).max() / np.abs(signal).max()


def test_the_solver_agrees_with_lapack():
    rng, size = np.random.default_rng(0), 5
    frames = rng.standard_normal((6, 2, 2, size, BINS), np.float32)
    weights, matrices = rng.random((6, 2, BINS), np.float32), np.zeros((2, size, size, BINS), "f4")
    exact = np.zeros((BINS, size, size), complex)
    for vectors, own in zip(frames, weights, strict=True):
        hermitian.accumulate(matrices, 0.9, vectors, own)
        x = vectors[:, 0] + 1j * vectors[:, 1]
        exact = 0.9 * exact + np.einsum("tk,tik,tjk->kij", own, x, x.conj())
    solved = frames[0, 0].copy()
    expected = np.linalg.solve(exact, (solved[0] + 1j * solved[1]).T[..., None])[..., 0].T
    hermitian.cholesky(matrices, 1e-5)
    for backward in (False, True):
        hermitian.substitute(matrices, solved, backward)
    assert np.abs(solved[0] + 1j * solved[1] - expected).max() < 1e-3


RING = [[0.06 * np.cos(n * np.pi / 6), 0.06 * np.sin(n * np.pi / 6), 0] for n in range(12)]
WIDE = {"ula": {"count": 8, "spacing": 0.08}}
PAIR = {"ula": {"count": 2, "spacing": 0.06}}


@pytest.mark.parametrize("array", [LINE, SQUARE, PAIR, WIDE, {"mics": RING}])
def test_each_of_two_talkers_is_clear_in_its_channel_and_on_time(array):
    audio, voices = two_talkers(tables := {"array": [array]})
    steps, sound = separate(tables, audio)
    assert sound.channels.shape == (4, audio.shape[1])
    for dry, azimuth_deg in zip(voices, (-30, 40), strict=True):
        heard = sound.channels[channel_at(steps, azimuth_deg)]
        assert clarity_db(heard, dry) > max(clarity_db(audio[0], dry) + 7, 8)
        assert abs(lag(heard, dry) - 2.0 / 343.2 * RATE) < 8
    seats = {(source.id, source.channel) for step in steps for source in step.sources}
    assert len(seats) == len(dict(seats))
    assert not np.delete(sound.channels, list(dict(seats).values()), axis=0).any()
    assert max(step.t - step.audio.start for step in steps) == pytest.approx(0.096)


def test_a_lone_talker_keeps_their_level_and_another_method_steers_too():
    audio = record(BOARD, (dry := talk(0, 4), at(100)))
    sound = separate(BOARD, audio, method="srp-phat")[1]
    heard = sound.speaker  # though this method cannot tell a voice
    assert sound.speaker_id == 1 and np.array_equal(heard[RATE:], sound.channels[0, RATE:])
    assert clarity_db(heard, dry) > 20
    assert heard[RATE:].std() == pytest.approx(audio[0, RATE:].std(), rel=0.25)


def test_nothing_later_informs_the_audio():
    audio, _ = two_talkers(seconds=3)
    whole, part = (separate(BOARD, audio[:, :end])[0] for end in (None, 30 * 1024))
    assert part[-1].audio.channels.any()
    for first, second in zip(whole, part, strict=False):
        assert np.array_equal(first.audio.channels, second.audio.channels)


def test_a_steady_machine_is_suppressed():
    dry = talk(0, 6, start=2)
    fan = hiss(len(dry), dry.std(), seed=5)
    audio = record(BOARD, (dry, at(20)), (fan, at(100, 0.5)))
    assert best_db(separate(BOARD, audio)[1], dry, 3.5) > clarity_db(audio[0], dry, 3.5) + 10


def test_the_playback_is_cancelled_even_from_the_talkers_direction():
    tables = {"array": [SQUARE | {"playback_channel": 4}]}
    dry, played = talk(0, 7), talk(1, 7, start=2)
    echo = fftconvolve(played, [0] * 60 + [0.8] + [0] * 50 + [-0.3])[: len(dry)]
    audio = record(tables, (dry, at(20)), (echo, at(20, 0.5)))
    audio[4] = played
    assert best_db(separate(tables, audio)[1], dry, 4) > clarity_db(audio[0], dry, 4) + 7


@pytest.mark.parametrize("mover", ["talker", "rig"])
def test_motion_is_followed_without_clicks(mover):
    voices, mics = [low_passed(talk(n, 6, start=0.5 + n)) for n in (0, 1)], build_rig(BOARD).mics
    walk, turn = (15, 0) if mover == "talker" else (0, 30)
    audio = sum(
        moving(dry, place, lambda t: mics @ rotation(turn * t).T, 0.032)
        for dry, place in zip(voices, (lambda t: at(walk * t), lambda t: at(-80)), strict=True)
    )
    poses = [(t, 0, 0, turn * t) for t in np.arange(0, 6.2, 0.1)] if turn else ()
    sound = separate(BOARD, audio, poses)[1]
    for dry in voices:
        assert best_db(sound, dry) > clarity_db(audio.mean(axis=0), dry) + 6
    assert click(sound.channels) < 0.005 and click(sound.speaker) < 0.005


def test_a_channel_that_dies_is_left_out():
    audio, voices = two_talkers(seconds=7)
    audio[2, 3 * RATE :] = 0
    steps, sound = separate(BOARD, audio)
    assert steps[-1].health.bad_channels == (2,)
    assert np.abs(sound.channels).max() < 1.5 * np.abs(audio).max()
    assert min(best_db(sound, dry, 4.5) for dry in voices) > 7


def test_it_listens_with_the_best_array_and_goes_on_when_that_is_lost():
    far, near = (LINE | {"device": f"{y}", "position": [0, y, 0]} for y in (-1.5, 1.5))
    tables, dry = {"array": [far, near], "area": {"x": [0.3, 5]}}, low_passed(talk(0, 7))
    place, mics = np.array([1.0, 1.2, 0]), build_rig(tables).mics
    audio = propagate(dry, place, mics) + low_passed(hiss((8, len(dry)), 2e-3))

    def unplug(blocks):
        for block in blocks[60:]:
            block.valid, block.samples[4:] = (True, False), 0
        return blocks

    heard = separate(tables, audio, damage=unplug)[1].channels[0]
    for span, row in ((slice(2 * RATE, 60 * 1024), 5), (slice(62 * 1024, None), 1)):
        assert abs(lag(heard[span], dry[span]) - lag(audio[row], dry)) <= 2
    assert clarity_db(heard, dry, 4) > 10 and click(heard) < 0.005


@pytest.mark.parametrize("lost", [3, 50])
def test_time_runs_on_through_dropped_audio(lost):
    audio = record(BOARD, (dry := low_passed(talk(0, 9)), at(0)))

    def drop(blocks):
        after = replace(blocks[40 + lost], skipped=lost, dropout=(True,))
        return [*blocks[:40], after, *blocks[41 + lost :]]

    steps, sound = separate(BOARD, audio, damage=drop)
    heard = np.zeros(len(dry))
    for step in steps:
        heard[step.audio.first :][: len(step.audio.speaker)] = step.audio.channels[0]
    assert abs(lag(heard[-2 * RATE :], dry[-2 * RATE :]) - 93) < 3
    assert not heard[41 * 1024 : (39 + lost) * 1024].any()
    assert lost > 3 or click(heard) < 0.005
    assert sound.utterances[0].start < 0.6 and sound.utterances[-1].end == 9


def test_silence_and_full_scale_give_finite_audio():
    audio = np.hstack([np.sign(two_talkers(seconds=2)[0]), np.zeros((4, 3 * RATE + 77))])
    sound = separate(BOARD | {"beam": [{"azimuth_deg": 0}]}, audio)[1]
    assert sound.channels.shape[1] == audio.shape[1] and np.abs(sound.channels).max() < 4
    assert not sound.channels[:, -2 * RATE :].any()


def test_a_beam_holds_the_first_channel_on_its_direction():
    audio, voices = two_talkers()
    beams = [{"name": "door", "azimuth_deg": 45}, {"azimuth_deg": 160}]
    steps, sound = separate(BOARD | {"beam": beams}, audio)
    assert clarity_db(sound.channels[0], voices[1]) > 8
    assert sound.channels[1, 2 * RATE :].std() < 0.2 * audio[0, 2 * RATE :].std()
    assert (channel_at(steps, -30), channel_at(steps, 40)) == (2, 3)
    with pytest.raises(InputError, match="radians"):
        build_rig(BOARD | {"beam": [{"azimuth_deg": 1.5708}]})


def test_utterances_have_their_start_their_talker_and_their_place(tmp_path):
    spans = {-30: [(1.0, 2.5), (6.0, 7.5)], 40: [(3.0, 5.0)]}
    voices = {a: sum(talk(n, 8, *span) for span in spans[a]) for n, a in enumerate(spans)}
    clip = save_audio(tmp_path, record(BOARD, *((dry, at(a)) for a, dry in voices.items())))
    said = list(Hearing(build_rig(BOARD), separate=True).utterances(clip))
    assert [own.id for own in said] == [1, 2, 1]
    turns = sorted((span, azimuth) for azimuth in spans for span in spans[azimuth])
    for own, ((start, end), azimuth) in zip(said, turns, strict=True):
        assert start - 0.6 < own.start < start and end - 0.2 < own.end < end + 0.6
        assert angular_distance(own.azimuth_deg, azimuth) < 3 and not own.cut
        dry = voices[azimuth][round(own.start * RATE) : round(own.end * RATE)]
        assert len(own.audio) == len(dry)
        assert clarity_db(own.audio, dry, 0, start + 0.2 - own.start) > 10  # the first sound too


def test_an_utterance_ends_though_another_talker_fills_the_room():
    hearing = Hearing(FOLDER / "rig.toml", separate=True)
    first, second = hearing.utterances(FOLDER / "recording.flac")
    assert first.end < 3.2 and 2.2 < second.start < 2.9
    assert second.position[:2] == pytest.approx([4.7, 1.6], abs=0.2)


def segment(seconds, speech):
    source = Source(7, True, 1.0, 10.0, 1.0, None, None, None, None, {}, speech, -30.0, 0.0)
    audio, segmenter = hiss((round(seconds / 0.064), 2 * HOP), 0.1), Segmenter(0)
    audio[290] *= 0.01  # a breath, at 18.6 s
    said = [own for step in audio for own in segmenter.step(source, step, np.ones(2), None)]
    return said + segmenter.finish(audio[0, :HOP], None, audio.size), audio.ravel()


def test_one_who_never_pauses_is_cut_at_a_breath_and_loses_nothing():
    said, audio = segment(50, speech=0.9)
    assert [own.cut for own in said] == [True, True, False]
    assert max(own.end - own.start for own in said) <= LONGEST_S
    assert said[0].end == pytest.approx(18.6, abs=0.07)
    assert np.array_equal(np.concatenate([own.audio for own in said]), audio)


def test_other_sounds_are_no_utterances():
    assert not segment(25, speech=0.1)[0] and segment(25, speech=None)[0]


@pytest.mark.parametrize("length", [40 * 1024, 40 * 1024 + 700])
def test_feed_and_replay_give_all_of_the_audio(tmp_path, length):
    audio = two_talkers(seconds=3)[0][:, :length].astype(np.float32)
    hearing = Hearing(build_rig(BOARD), separate=True)
    fed = hearing.feed(audio.T) + hearing.feed(audio.T[:0], last=True)
    replayed = Hearing(build_rig(BOARD), separate=True).replay(save_audio(tmp_path, audio))
    first, second = (joined([step.audio for step in steps]) for steps in (fed, replayed))
    assert first.channels.shape == (4, length) and np.array_equal(first.channels, second.channels)
    assert [own.end for own in first.utterances] == [length / RATE] * 2
    with pytest.raises(InputError, match="separate=True"):
        Hearing(build_rig(BOARD)).utterances()


def test_a_new_stream_compiles_nothing_after_the_warm_up():
    script = (
        "from numba.core import event; from test_separation import *\n"
        "from hearwhere.edge.daemon.precompile import load_kernels\n"
        "rig = build_rig(tables := {'array': [WIDE | {'playback_channel': 8}]})\n"
        "load_kernels(rig, load_method('direct-path', rig, Options()), live=True, separate=True)\n"
        "audio = two_talkers(tables, 3)[0]; audio[8, 16000:] = audio[0, :32000]\n"
        "with event.install_recorder('numba:compiler_lock') as news: separate(tables, audio)\n"
        "assert not news.buffer"
    )
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)
