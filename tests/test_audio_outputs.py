"""The ways out for separated audio, through the real command."""

import json
import os
import queue
import resource
import socket
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import jsonschema
import numpy as np
import pytest
import soundfile
import soxr
from commands import command, installed, lines, refusal
from daemons import Daemon, eventually
from fakeros import FakeRos
from physics import RATE, SQUARE, save_audio, save_rig
from talkers import clarity_db, two_talkers
from test_ros import node_under

from hearwhere.edge.api import Hearing, InputError, Separated, Utterance
from hearwhere.edge.capture.backlog import backlogged
from hearwhere.edge.capture.block import Block
from hearwhere.edge.client import AudioClient, Client
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.voices.folder import Folder
from hearwhere.edge.outputs.voices.pipe import Pipe
from hearwhere.edge.outputs.voices.server import Server
from hearwhere.edge.rig.load import build_rig

BOARD = {"array": [SQUARE]}
LIVE = Context(build_rig(BOARD), True, None)


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    """Two talkers, and what a replay with every file asked for leaves."""
    folder, (audio, voices) = tmp_path_factory.mktemp("take"), two_talkers()
    run = "run", save_rig(folder, BOARD), "--input", save_audio(folder, audio)
    files = {"--separated": "out.wav", "--utterances": "said", "--speaker-pcm": "voice.pcm"}
    said = lines(*run, *(word for key in files for word in (key, folder / files[key])))
    channels, rate = soundfile.read(folder / "out.wav")
    assert rate == RATE
    return SimpleNamespace(**locals())


def samples(pcm, channels=1, kind="<i2"):
    return np.frombuffer(pcm, kind).reshape(-1, channels).squeeze() / -np.iinfo(kind).min


def piece(number, *utterances):
    sound = np.full((4, 1024), number / 2**15, np.float32)
    return Separated(1024 * number, None, sound, sound[0], 1, list(utterances))


def test_the_file_has_each_source_in_the_channel_that_the_lines_name(take):
    assert take.channels.shape == (take.audio.shape[1], 4)
    schema = json.loads(command("edge-localize", "schema").stdout)
    jsonschema.validate(take.said[-1], schema)
    sources = sorted(take.said[-1]["sources"], key=lambda source: source["azimuth_deg"])
    for source, dry in zip(sources, take.voices, strict=True):
        assert clarity_db(take.channels[:, source["channel"]], dry) > 8


def test_without_separation_the_lines_lack_only_channel_and_none_of_it_is_loaded(take):
    script = (
        "import atexit, sys; from hearwhere.edge.cli.main import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    done = subprocess.run([sys.executable, "-c", script, *take.run], capture_output=True, text=True)
    loaded = {name.rpartition(".")[2] for name in done.stderr.split() if ".voices" in name}
    assert loaded == {"voices", "floor"}
    for line, separated in zip(done.stdout.splitlines(), take.said, strict=True):
        sources = [{k: v for k, v in own.items() if k != "channel"} for own in separated["sources"]]
        assert json.loads(line) == separated | {"sources": sources}


def test_utterances_are_files_and_all_files_are_private(take):
    assert sorted(path.name for path in (take.folder / "said").iterdir()) == [
        f"00000{n}-id{n}.{kind}" for n in (1, 2) for kind in ("json", "wav")
    ]
    for path, dry in zip(sorted(take.folder.glob("said/*.json")), take.voices, strict=True):
        fields, (sound, rate) = (
            json.loads(path.read_text()),
            soundfile.read(path.with_suffix(".wav")),
        )
        span = slice(round(fields["start"] * rate), round(fields["end"] * rate))
        assert clarity_db(sound, dry[span], 0) > 6
    made = [*take.folder.glob("said/*"), *(take.folder / name for name in take.files.values())]
    assert not any(path.stat().st_mode & 0o077 for path in made)


def test_the_pipe_has_the_speaker_alone(take):
    done = subprocess.run(
        [installed("edge-localize"), *take.run, "--speaker-pcm", "-"], capture_output=True
    )
    assert done.stdout == (take.folder / "voice.pcm").read_bytes()
    assert len(voice := samples(done.stdout)) == len(take.channels)
    assert clarity_db(voice, take.voices[0]) > 8


@pytest.mark.parametrize(
    ("option", "name", "cause"),
    [
        ("--separated", "out.wav", "exists"),
        ("--separated", "out.flac", "ends in .wav"),
        ("--speaker-pcm", "clip.wav", "exists"),
        ("--utterances", "clip.wav", "exists"),
        ("--audio-socket", "audio", "--real-time"),
        ("--audio-socket", "8000", "any user"),
        ("--odas-config", "rig.toml", "ODAS"),
    ],
)
def test_bad_targets_are_refused_and_nothing_is_lost_or_left(take, option, name, cause):
    before = {path: path.read_bytes() for path in take.folder.glob("*.*")}
    fresh = () if option == "--separated" else ("--separated", "new.wav")
    assert cause in refusal(*take.run, *fresh, option, name, cwd=take.folder)
    assert before == {path: path.read_bytes() for path in take.folder.glob("*.*")}


def test_the_cap_deletes_only_utterances_that_were_written_under_one(tmp_path):
    def store(count, cap_mb):
        long = Utterance(3, 0, 10, None, 0, None, None, None, False, np.zeros(10 * RATE))
        with closing(
            Folder(str(tmp_path), Context(None, False, None, utterances_mb=cap_mb))
        ) as out:
            out.play(piece(0, *[long] * count))

    (tmp_path / "000001-id3.wav").write_text("someone else's")
    store(1, None)
    store(3, 1)
    (tmp_path / "000003-id3.wav").write_text("edited")
    store(4, 1)
    kept = [int(path.name[:6]) for path in sorted(tmp_path.glob("*.wav"))]
    assert kept == [1, 2, 3, 7, 8, 9]


def test_a_named_pipe_keeps_audio_for_a_slow_reader_and_none_for_an_absent_one(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with closing(Pipe(str(path), LIVE)) as output:
        for first in (1, 201):  # a second reader comes after the first has left
            output.play(piece(0))
            eventually(lambda: output.failing)
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
                output.play(piece(first))
                eventually(lambda: not output.failing)
                for number in range(first + 1, first + 150):
                    output.play(piece(number))
                assert output.failing
                os.set_blocking(reader.fileno(), True)
                heard = np.frombuffer(reader.read(150 * 2048), "<i2")
                assert np.array_equal(heard, np.repeat(first + np.arange(150), 1024))
                eventually(lambda: not output.failing)


def test_a_stalled_client_shows_at_once_and_loses_only_what_is_a_minute_old(tmp_path):
    with closing(Server(str(path := tmp_path / "s"), LIVE)) as output, AudioClient(path) as client:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        output.receive()
        for number in range(1100):
            output.play(piece(number))
            assert output.failing or number < 100
        with ThreadPoolExecutor(1) as thread:
            heard = thread.submit(lambda: _numbers_until(client, 1099))
            eventually(lambda: output.receive() or heard.done())
        assert heard.result()[-938:] == list(range(162, 1100)) and len(heard.result()) < 1000
        assert not output.failing


def _numbers_until(client, last):
    numbers = []
    for sound in client.speaker():
        numbers.append(int.from_bytes(sound["pcm"][-2:], "little"))
        if numbers[-1] == last:
            break
    return numbers


def test_a_daemon_serves_clients_and_ros_and_outlives_a_full_disk(take, tmp_path, monkeypatch):
    audio, plain = tmp_path / "audio", tmp_path / "lines"
    clip = save_audio(
        tmp_path, np.hstack([take.audio, np.zeros((4, 2 * RATE))] * 20), subtype="PCM_16"
    )
    options = "--audio-socket", audio, "--socket", plain, "--separated", tmp_path / "out.wav"
    ros, ending = FakeRos(socket=str(plain), audio_socket=str(audio)), queue.SimpleQueue()
    with Daemon(*take.run[:3], clip, "--real-time", *options) as daemon, ExitStack() as stack:
        daemon.until(lambda line: True)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        client = stack.enter_context(AudioClient(audio))
        threading.Thread(target=node_under(ros, monkeypatch).run_node, args=[ending]).start()
        stack.callback(ending.put, None)
        with pytest.raises(InputError, match="no audio"), AudioClient(plain) as wrong:
            next(iter(wrong))
        with pytest.raises(InputError, match="AudioClient"), Client(audio) as wrong:
            next(iter(wrong))
        info = ros.until("hearwhere/speaker/audio_info")
        assert (info["channels"], info["sample_rate"], info["sample_format"]) == (1, RATE, "S16LE")
        assert len(ros.until("hearwhere/separated/audio")["data"]) == 4 * 2 * 1024
        daemon.until(
            lambda line: line["health"]["failing_outputs"] == ["separated", "audio-socket"]
        )
        said, starts = [], []
        for sound in client:
            said += [sound] * (sound["kind"] == "utterance")
            starts += [sound["start"]] * (sound["kind"] == "speaker")
            if len(said) == 2:
                break
        assert np.allclose(np.diff(starts[1:]), 0.064)
        own = min(said, key=lambda sound: sound["azimuth_deg"])
        dry = np.pad(take.voices[0], (0, 2 * RATE))[round(own["start"] * RATE) :]
        voice = samples(own["pcm"])
        assert clarity_db(voice, dry[: len(voice)], 0) > 6
        published = ros.until("hearwhere/utterances/audio_stamped")
        assert published["audio"]["data"] == said[0]["pcm"]
        assert published["header"]["stamp"]["sec"] == int(said[0]["time"])
        assert "Cannot write to" in daemon.stop()


def test_listen_loses_nothing_while_its_caller_is_busy(take, tmp_path, plug_in):
    plug_in(np.rint(take.audio * 16384) / 32768, extra="loop 1;")
    hearing = Hearing(build_rig({"array": [SQUARE | {"device": "mic"}]}), separate=True)
    with closing(hearing.listen()) as steps:
        first = next(steps)
        time.sleep(3)
        caught_up = [next(steps) for _ in range(47)]
    # A loaded machine may drop a moment by itself. Without the backlog, 2.9 s are lost.
    assert caught_up[-1].t - first.t < 47 * 0.064 + 1
    assert sum(len(step.audio.speaker) for step in caught_up) >= 47 * 1024


def test_a_backlog_that_overflows_counts_its_loss_and_passes_faults_on():
    def blocks():
        yield Block.unbroken(np.zeros((1, 1024)), 1)
        go.wait()
        yield from (Block.unbroken(np.full((1, 1024), n), 1) for n in range(10))
        done.set()
        raise InputError("unplugged")

    go, done, kept = threading.Event(), threading.Event(), backlogged(blocks(), 4)
    next(kept)
    go.set()
    done.wait()
    block = next(kept)
    assert (block.samples[0, 0], block.skipped, block.dropout) == (6, 6, (True,))
    assert block.losses.dropped_s == 0.384
    with pytest.raises(InputError, match="unplugged"):
        list(kept)


def odas_streams(run, *names):
    def read_all(server):
        with server, server.accept()[0] as connection, connection.makefile("rb") as file:
            return file.read()

    servers = {f"--odas-{name}": socket.create_server(("127.0.0.1", 0)) for name in names}
    options = [word for key, own in servers.items() for word in (key, own.getsockname()[1])]
    for server in servers.values():
        server.settimeout(300)
    with ThreadPoolExecutor(len(names)) as threads:
        streams = threads.map(read_all, servers.values())
        lines(*run, *options)
        return list(streams)


def test_odas_audio_is_in_the_rows_of_its_tracks_after_any_fixed_target(take, tmp_path):
    rig = save_rig(tmp_path, BOARD | {"beam": [{"name": "door", "azimuth_deg": 45}]})
    run = "run", rig, *take.run[2:]
    tracked, *streams = odas_streams(run, "tracked", "separated", "postfiltered")
    rows = json.loads(b"[" + tracked.replace(b"}\n{", b"},{") + b"]")[-1]["src"]
    assert [row["tag"] for row in rows] == ["door", "dynamic", "dynamic", ""]
    assert rows[0]["x"] == rows[0]["y"] == 0.707 and rows[0]["activity"] > 0.9
    assert streams[0] != streams[1]
    for stream in streams:
        assert len(stream) == take.audio.shape[1] // 512 * 512 * 8
        for row, sound in zip(rows[:3], samples(stream, 4).T, strict=False):
            assert clarity_db(sound, take.voices[row["y"] > 0][: len(sound)]) > 6


def test_odas_audio_takes_the_format_of_a_configuration(take, tmp_path):
    sink = "{ fS = 44100; hopSize = 256; nBits = 32; }"
    text = f"sst: {{ N_inactive = (150); }}; sss: {{ postfiltered: {sink}; }};"
    (config := tmp_path / "odas.cfg").write_text(text)
    (stream,) = odas_streams((*take.run, "--odas-config", config), "postfiltered")
    assert len(stream) % (256 * 4) == 0
    voice = soxr.resample(samples(stream, kind="<i4"), 44100, RATE)
    expected = samples((take.folder / "voice.pcm").read_bytes())
    assert len(expected) - len(voice) < 200
    assert np.std(voice - expected[: len(voice)]) < 0.03 * expected.std()
