"""Capture within the limits of a Jetson's I2S driver, and from devices that must be refused."""

import ctypes
import os
import shutil
import signal
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import lines, refusal
from daemons import eventually, looping_talker, shared_clock
from fakemachine import invoke, machine_fixture, rows  # noqa: F401
from physics import LINE, angular_distance, hiss, save_rig

from hearwhere.edge.capture.alsa import AlsaDevice
from hearwhere.edge.capture.pcm import Absent, Overrun
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.machine import read_fact
from hearwhere.edge.rig.load import build_rig, load_rig

TDM = {"sample_format": "S32_LE", "rate": 48000}
needs_amixer = pytest.mark.skipif(not shutil.which("amixer"), reason="needs alsa-utils")


def opened(plug_in, audio, extra="tegra 1; loop 1"):
    plug_in(audio, extra=extra, **TDM)
    array = {"device": "mic", "ula": {"count": len(audio), "spacing": 0.02}, "rate": 48000}
    return closing(AlsaDevice(build_rig({"array": [array]}).devices[0], "rig"))


def children():
    files, mine = Path("/proc").glob("[0-9]*/status"), f"PPid:\t{os.getpid()}\n"
    return {int(file.parent.name) for file in files if mine in read_fact(file)}


def unbroken(stream, frames):
    """That many frames and their end, read by a program that keeps the interpreter's lock."""
    pieces = []
    try:
        while sum(map(len, pieces)) < frames:
            ctypes.PyDLL(None).usleep(100_000)
            if captured := stream.read(frames):
                pieces.append(captured[0])
    except Overrun:  # a busy machine can stop any process for 11 ms, so the caller tries again
        return None
    return np.concatenate(pieces), captured[1]


@pytest.mark.parametrize("channels", [4, 6, 16])
def test_every_sample_comes_through_32_kib_to_a_busy_program(plug_in, channels):
    counts = np.arange(channels * 48000).reshape(-1, channels)
    epoch = time.monotonic()
    with opened(plug_in, counts.T / 2**23, f"tegra 1; loop 1; epoch {epoch:.6f}") as stream:
        assert stream.buffer_s * 48000 * channels * 4 == pytest.approx(32768, rel=0.01)
        frames, ended = eventually(lambda: unbroken(stream, 12000), 60)
    heard = np.rint(frames * 2**23).astype(int).ravel()
    assert np.array_equal(heard, (heard[0] + np.arange(heard.size)) % counts.size)
    # The file lasts a second, so a frame's value is the fraction of the time of its capture.
    assert (ended - epoch - heard[-1] / counts.size + 0.001) % 1 < 0.1


def test_only_a_short_buffer_gets_a_process_and_closing_ends_it(plug_in):
    before = children()
    plug_in(hiss((4, 4800), 0.01), "usb")
    usb = build_rig({"array": [{**LINE, "device": "usb"}]}).devices[0]
    with opened(plug_in, hiss((4, 4800), 0.01)), closing(AlsaDevice(usb, "rig")):
        assert len(children() - before) == 1
    assert children() == before


def test_the_relay_passes_faults_on(plug_in, cards):
    def fails_with(words):
        with pytest.raises(HearwhereError, match=words):
            unbroken(stream, 9600)

    before = children()
    with opened(plug_in, hiss((4, 4800), 0.01)) as stream:
        eventually(lambda: unbroken(stream, 1))
        time.sleep(1)  # more than it will hold
        assert unbroken(stream, 1) is None
        eventually(lambda: unbroken(stream, 1))
        cards.fault("mic", "overrun").touch()
        assert unbroken(stream, 9600) is None
        cards.fault("mic", "unplugged").touch()
        fails_with("No such device")
        os.kill((children() - before).pop(), signal.SIGKILL)
        fails_with("has ended")


@needs_amixer
@pytest.mark.parametrize(("jetpack", "control"), [(6, "Client Channels"), (7, "Sample Channels")])
def test_the_profile_is_routed_before_every_open_on_both_jetpacks(machine, jetpack, control):
    journal = machine.add_mixer(jetpack)
    machine.add(1, "APE", 8, extra="tegra 1", **TDM)
    invoke("init", "--board", "jetson-tdm-line", "--ula", 8, 0.03)
    AlsaDevice(load_rig(Path("rig.toml")).devices[0], "rig").close()
    bits = "Sample Bits" if jetpack == 7 else "Client Bit Format"
    for told in (f"I2S2 {control}=8", f"I2S2 {bits}=32", "ADMAIF1 Mux=I2S2"):
        assert journal.read_text().splitlines().count(told) == 2  # ours, then the relay's


@needs_amixer
def test_the_daemon_hears_a_talker_with_the_jetson_profile(machine):
    tables = {"array": [{"board": "jetson-tdm-line", "device": "hw:CARD=APE"}]}
    machine.add_mixer()
    audio = looping_talker(tables, rate=48000)
    machine.add(1, "APE", audio, extra=f"tegra 1; {shared_clock()}", **TDM)
    heard = lines("run", save_rig(Path(), tables), "--duration", 2)
    azimuths = [source["azimuth_deg"] for line in heard for source in line["sources"][:1]]
    assert len(azimuths) > 10 and angular_distance(np.median(azimuths), 35) < 3


def test_doctor_names_the_buffer_and_is_not_content_with_an_overrun(machine):
    machine.add(1, "APE", hiss((4, 48000), 0.01), extra="tegra 1; loop 1", **TDM)
    rig = save_rig(Path(), {"array": [{**LINE, "device": "hw:CARD=APE"}]})

    def capture():
        findings = rows("doctor", rig, "--only", "devices", "--seconds", 0.25)
        return next(one for one in findings if one["check"] == "capture")

    eventually(lambda: capture()["status"] == "ok", 30)
    machine.cards.fault("card_APE", "overrun").touch()
    assert (finding := capture())["status"] != "ok" and "43 ms" in finding["detail"]


@pytest.mark.parametrize("server", ["PulseAudio", "PipeWire"])
def test_a_device_behind_a_sound_server_is_refused_under_any_name(machine, server):
    title = f'title "ALSA <-> {server} PCM I/O Plugin"'
    machine.cards.plug_in(hiss((4, 4800), 0.01), "served", extra=title)
    machine.configure("pcm.array { type asym; capture.pcm served }\n")
    rig = save_rig(Path(), {"array": [{**LINE, "device": "array"}]})
    assert f"array goes through {server}" in refusal("run", rig)
    findings = rows("doctor", rig, "--only", "devices")
    assert [one["status"] for one in findings if server in one["detail"]] == ["fail"]


def test_libasound_is_silent_only_while_we_open_a_device(monkeypatch, capfd):
    import alsaaudio

    monkeypatch.delenv("ALSA_CONFIG_PATH", raising=False)
    with pytest.raises(Absent):
        AlsaDevice(build_rig({"array": [{**LINE, "device": "hw:CARD=Nowhere"}]}).devices[0], "rig")
    assert capfd.readouterr().err == ""
    with pytest.raises(alsaaudio.ALSAAudioError):
        alsaaudio.PCM(alsaaudio.PCM_CAPTURE, device="hw:CARD=Nowhere")
    assert "ALSA lib" in capfd.readouterr().err
