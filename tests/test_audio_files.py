"""Audio as people really save it gives the answer of a clean file."""

import os
import subprocess
import threading
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from commands import lines
from daemons import eventually
from hypothesis import given, settings
from hypothesis import strategies as st
from physics import LINE, at, record, save_rig, syllables

from hearwhere.calibration.recordings import read_recording
from hearwhere.edge.api import Hearing, InputError
from hearwhere.edge.capture.files import file_blocks
from hearwhere.edge.rig.load import build_rig

RIG = {"array": [LINE]}


def talker(rate=16000, seconds=1.5):
    audio = record(RIG, (syllables(seconds, rate=rate), at(35)), rate=rate)
    return audio * 0.5 / np.abs(audio).max()


def assert_heard(path, **keys):
    hearing = Hearing(build_rig({"array": [LINE | keys]}))
    (located,), (followed,) = hearing.locate(path), list(hearing.replay(path))[-1].sources
    assert (located.azimuth_deg, followed.azimuth_deg) == pytest.approx((35, 35), abs=1.5)


@pytest.mark.parametrize(
    ("kind", "subtype", "rate"),
    [
        ("WAV", "PCM_U8", 8000),
        ("WAV", "PCM_16", 11025),
        ("WAVEX", "PCM_24", 44100),
        ("WAVEX", "FLOAT", 192000),
        ("RF64", "PCM_32", 96000),
        ("WAV", "DOUBLE", 22050),
        ("FLAC", "PCM_S8", 16000),
        ("FLAC", "PCM_24", 48000),
    ],
)
def test_every_container_width_and_rate(tmp_path, kind, subtype, rate):
    soundfile.write(tmp_path / "clip", talker(rate).T, rate, subtype, format=kind)
    assert_heard(tmp_path / "clip")


@pytest.mark.parametrize("rate", [16000, 48000])
@pytest.mark.parametrize(
    ("gains", "offsets", "subtype"),
    [
        (4e-3, 0, "PCM_16"),
        (1e-7, 0, "FLOAT"),
        (32768, 0, "FLOAT"),
        (1, [0.4, -0.3, 0.1, 0], "PCM_16"),
        (1e-3, [0.4, -0.3, 0.1, 0], "PCM_24"),
        ([1, 0, 1, 1], 0, "PCM_16"),
        ([1, 1, 1, 0], [0, 0, 0, 0.3], "PCM_16"),
    ],
)
def test_quiet_loud_offset_or_with_a_dead_channel(tmp_path, gains, offsets, subtype, rate):
    soundfile.write(tmp_path / "clip.wav", talker(rate).T * gains + offsets, rate, subtype)
    assert_heard(tmp_path / "clip.wav")


@pytest.mark.parametrize(
    ("sample_format", "duration"),
    [("S16_LE", []), ("S16_LE", ["-d", "60"]), ("S24_3LE", []), ("S24_LE", []), ("S32_LE", [])],
)
def test_what_a_killed_arecord_leaves(plug_in, tmp_path, sample_format, duration):
    plug_in(talker(), sample_format=sample_format, extra="loop 1")
    path = tmp_path / "clip.wav"
    options = ["-q", "-D", "mic", "-c", "4", "-r", "16000", "-f", sample_format, *duration]
    with subprocess.Popen(["arecord", *options, path]) as arecord:
        eventually(lambda: path.exists() and path.stat().st_size > 250_000)
        arecord.kill()
    assert_heard(path)


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "FLAC"])
def test_a_header_from_before_any_audio_was_written(tmp_path, kind):
    path = tmp_path / "clip"
    with soundfile.SoundFile(path, "w", 16000, 4, "PCM_24", format=kind) as sound:
        sound.write(talker(seconds=2).T)
        sound.flush()
        (tmp_path / "killed").write_bytes(path.read_bytes())
    assert_heard(tmp_path / "killed")


def headerless(audio, sample_format):
    """As ALSA's documentation lays the formats out."""
    if sample_format == "FLOAT_LE":
        return audio.T.astype("<f4").tobytes()
    bits = int(sample_format[1:3])
    words = np.round(audio.T.ravel() * 2 ** (bits - 1)).astype("<i4").view(np.uint8).reshape(-1, 4)
    return words[:, : {"S16_LE": 2, "S24_3LE": 3}.get(sample_format, 4)].tobytes()


@pytest.mark.parametrize("sample_format", ["S16_LE", "S24_3LE", "S24_LE", "S32_LE", "FLOAT_LE"])
def test_a_headerless_recording_is_read_as_the_rig_says(tmp_path, sample_format):
    rig = build_rig({"array": [LINE | {"rate": 16000, "format": sample_format}]})
    (tmp_path / "clip.PCM").write_bytes(headerless(talker(), sample_format))
    assert np.abs(read_recording(tmp_path / "clip.PCM", rig) - talker()).max() < 2e-5


def test_a_headerless_recording_is_heard_with_poses_from_a_pipe_and_cut_short(tmp_path, caplog):
    keys, path = {"rate": 48000, "format": "S32_LE"}, tmp_path / "clip.raw"
    content, poses = headerless(talker(48000), "S32_LE"), tmp_path / "poses.csv"
    path.write_bytes(content[:-5])
    assert_heard(path, **keys)
    assert "does not end on a whole frame" in caplog.text
    poses.write_text("t,x,y,yaw_deg\n0,0,0,90\n1.5,0,0,90\n")
    rig = save_rig(tmp_path, {"array": [LINE | keys]})
    (source,) = lines("run", rig, "--input", path, "--poses", poses)[-1]["sources"]
    assert source["azimuth_deg"] == pytest.approx(125, abs=1.5)
    os.mkfifo(pipe := tmp_path / "pipe.raw")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert list(Hearing(rig).replay(pipe))[-1].t == 1.5


@pytest.mark.parametrize(("keys", "missing"), [({}, "rate"), ({"rate": 16000}, "format")])
def test_a_headerless_recordings_layout_is_never_guessed(tmp_path, keys, missing):
    (tmp_path / "clip.raw").write_bytes(bytes(8000))
    with pytest.raises(InputError, match=f"has no header, so rig must give one {missing}"):
        assert_heard(tmp_path / "clip.raw", **keys)


def test_a_header_counts_for_more_than_the_name(tmp_path):
    soundfile.write(tmp_path / "clip.raw", talker(48000).T, 48000, format="WAV")
    assert_heard(tmp_path / "clip.raw", rate=16000, format="S32_LE")


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "W64", "AIFF"])
def test_a_copy_that_broke_off_is_refused(tmp_path, kind):
    soundfile.write(path := tmp_path / "clip", talker().T, 16000, format=kind)
    assert_heard(path)
    os.truncate(path, 100_001)
    with pytest.raises(InputError, match="truncated"):
        assert_heard(path)


@given(
    st.sampled_from(["WAV", "RF64", "FLAC"]), st.integers(0, 120), st.binary(min_size=1, max_size=4)
)
@settings(derandomize=True, deadline=None, max_examples=200)
def test_a_damaged_header_is_read_or_refused(tmp_path_factory, kind, place, noise):
    path = tmp_path_factory.getbasetemp() / "damaged"
    soundfile.write(path, np.full((3000, 4), 0.1), 16000, format=kind)
    with path.open("r+b") as file:
        file.seek(place)
        file.write(noise)
    with suppress(InputError):
        blocks = list(file_blocks(path, build_rig(RIG)))
        assert all(np.isfinite(block.samples).all() for block in blocks) and len(blocks) < 20
