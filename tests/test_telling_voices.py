"""What the default model takes for a voice, for another sound, and for no sound at all."""

from pathlib import Path

import numpy as np
import pytest
import torch
from commands import follow, lines, locate
from physics import (
    LINE,
    RATE,
    SQUARE,
    angular_distance,
    at,
    hiss,
    record,
    save_audio,
    save_rig,
    speak,
)
from scipy.signal import ShortTimeFFT, butter, get_window, sosfilt

from hearwhere.edge.features import packing, voice
from hearwhere.edge.features.direct_path import DirectPathFeatures
from hearwhere.edge.features.grid import direction_grid
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import SHIPPED, read_model
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.direct_path.learning import Weigher
from hearwhere.train.direct_path.network import Model
from hearwhere.train.scenes.room import Room

ON_LINE, ON_SQUARE = {"array": [LINE]}, {"array": [SQUARE]}
ROOM, CENTRE = Room((5.5, 4.5, 2.7), 0.4, max_order=12), np.array([2.4, 2.0, 1.1])
TIME = np.arange(2 * RATE) / RATE


def spoken(language="en-gb+m3", words="Could you come over here and help me with this?"):
    sound = speak(language, words)
    return 0.05 * np.resize(sound / sound.std(), len(TIME))


def bursts(decay_s, seed=0):
    since = (TIME + 0.3) % 0.55
    return hiss(len(TIME), 0.5, seed) * np.exp(-since / decay_s)


def chords():
    since, pitches = TIME % 0.25, 196 * 2 ** (np.array([0, 4, 7, 12, 9, 5, 2, 7]) / 12)
    phases = 2 * np.pi * pitches[(TIME / 0.25).astype(int)] * since
    notes = sum(np.sin(n * ratio * phases) / n for n in range(1, 12) for ratio in (1, 1.5))
    return 0.06 * notes * np.exp(-since / 0.2)


def in_room(tables, *sounds):
    mics = build_rig(tables).mics + CENTRE
    audio = sum(ROOM.hear(sound, CENTRE + at(azimuth, 1.6), mics) for sound, azimuth in sounds)
    return audio + hiss(audio.shape, 0.02 * audio.std())


def heard(audio):
    """The packed input of each step."""
    mics = build_rig(ON_LINE).mics
    front, packer = DirectPathFeatures(mics, direction_grid(mics), 343.0), packing.Packer()
    for samples in np.split(np.float32(audio[:, : 16 * 1024]), 16, axis=1):
        front(samples.copy())
        packer(front)
        yield packer


def test_the_fine_spectrum_is_that_of_a_long_frame():
    signal = hiss(16 * 1024, 0.1)
    *_, packer = heard(np.tile(signal, (4, 1)))
    cues = packer.voice.inputs[:, : voice.HEARD - 2].reshape(voice.BANDS, -1, 2)
    later = cues[:, 4:8].transpose(0, 2, 1).ravel()  # by frequency, 31.25 Hz apart
    long = ShortTimeFFT(get_window("hann", 704), 1, RATE, mfft=1024, phase_shift=None)
    spectrum = np.abs(long.stft(signal, p0=len(signal) - 352, p1=len(signal) - 351))[13:493:2, 0]
    assert np.corrcoef(later, np.sqrt(spectrum))[0, 1] > 0.9


def test_no_input_depends_on_the_gain():
    audio = record(ON_LINE, (spoken(), at(30)))
    for loud, quiet in zip(heard(audio), heard(audio / 1024), strict=True):
        assert loud.inputs == pytest.approx(quiet.inputs, abs=0.01)


def test_the_runtime_weighs_and_remembers_as_training_does():
    network, model = open_backend(read_model(SHIPPED / "direct-path.onnx"), "onnxruntime"), Model()
    model.start_from(None)
    diffuse = packing.diffuse_sameness(build_rig(ON_LINE).mics, np.arange(64) * 2.29)
    cues, inputs, logs = [], [], np.zeros((16, 1, 2, 16, 64), np.float32)
    for step, packer in enumerate(heard(in_room(ON_LINE, (spoken(), 30), (chords(), -40)))):
        cues.append(packer.cues.copy())
        inputs.append(packer.voice.inputs[:, : voice.HEARD].copy())
        packing.unpack(network.infer(packer.inputs), packer.inputs, diffuse, logs[step])
    batch = {
        "cues": 127 * torch.tensor(np.array([cues])),
        "heard": 127 * torch.tensor(np.array([inputs])),
        "fresh": torch.zeros(1, 16, dtype=torch.bool),
    }
    weigher = Weigher(model)
    trained = (
        weigher.logs(weigher.hear(batch)).detach().reshape(16, 2, 4, 4, 60).transpose(2, 3).numpy()
    )
    found = logs[..., 2:-2].reshape(trained.shape)
    assert np.abs(found - trained)[:, 0].mean() < 0.1 * trained[:, 0].std()


@pytest.mark.parametrize(
    ("language", "words"),
    [("sv+f3", "Kan du komma hit och hjälpa mig?"), ("tr+m1", "Buraya gelip beni dinler misin?")],
)
def test_a_voice_is_known_in_any_language(language, words):
    first = locate(ON_SQUARE, in_room(ON_SQUARE, (spoken(language, words), 130)))[0]
    assert first.speech > 0.5 and angular_distance(first.azimuth_deg, 130) < 5


@pytest.mark.parametrize(
    "sound",
    [
        bursts(0.004),
        bursts(0.04),
        chords(),
        0.1 * np.sign(np.sin(2 * np.pi * 950 * TIME)) * (TIME % 0.5 > 0.25),
    ],
    ids=["claps", "bangs", "music", "alarm"],
)
def test_other_sounds_are_located_but_are_no_voice(sound):
    first = locate(ON_SQUARE, in_room(ON_SQUARE, (sound, -70)))[0]
    assert first.speech < 0.3 and angular_distance(first.azimuth_deg, -70) < 8


def test_a_voice_comes_before_music_that_plays_with_it():
    first, second, *_ = locate(ON_SQUARE, in_room(ON_SQUARE, (spoken(), 20), (chords(), -110)))
    assert angular_distance(first.azimuth_deg, 20) < 5 and first.speech > max(
        0.5, second.speech + 0.1
    )


def test_a_clap_that_clips_is_located():
    audio = in_room(ON_SQUARE, (bursts(0.005), 55))[:, : RATE // 2]
    limit = 0.1 * np.abs(audio).max()
    assert angular_distance(locate(ON_SQUARE, audio.clip(-limit, limit))[0].azimuth_deg, 55) < 8


@pytest.mark.parametrize("tables", [ON_LINE, ON_SQUARE], ids=["line", "square"])
@pytest.mark.parametrize("top_hz", [600, 7000], ids=["thumps", "clicks"])
def test_what_reaches_all_channels_at_once_is_no_source(tables, top_hz):
    common = sosfilt(butter(2, top_hz, fs=RATE, output="sos"), bursts(0.008))
    steps = follow(tables, common + hiss((4, len(TIME)), 1e-3))
    assert not any(step.sources for step in steps)


@pytest.mark.parametrize("echoes", [True, False])
def test_a_talker_dead_ahead_is_a_source(echoes):
    audio = in_room(ON_LINE, (spoken(), 0)) if echoes else record(ON_LINE, (spoken(), at(0, 3)))
    (source,) = follow(ON_LINE, audio)[-1].sources
    assert angular_distance(source.azimuth_deg, 0) < 3


def test_a_quarter_second_of_a_vowel_is_not_taken_for_background():
    phase = 2 * np.pi * np.cumsum(130 + 40 * TIME) / RATE
    vowel = 0.03 * sum(np.cos(n * phase) / n**0.7 for n in range(1, 30))
    audio = in_room(ON_SQUARE, (vowel, 100))[:, 2000:6000]
    first = locate(ON_SQUARE, audio + hiss(audio.shape, 0.56 * audio.std()))[0]
    assert angular_distance(first.azimuth_deg, 100) < 8


def test_a_model_of_0_2_0_locates_but_cannot_tell_voices(tmp_path):
    old = Path(__file__).parent / "stored/0.2.0/direct-path.onnx"
    clip = save_audio(tmp_path, record(ON_LINE, (spoken(), at(25))))
    (found,) = lines("locate", save_rig(tmp_path, ON_LINE), clip, "--model", old)
    (source,) = found["sources"]
    assert source["speech"] is None and angular_distance(source["azimuth_deg"], 25) < 2
