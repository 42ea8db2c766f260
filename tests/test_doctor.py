"""Each of doctor's checks passes on a sound machine and fails, with a remedy, on a broken one."""

import json
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
from commands import command
from fakemachine import RESPEAKER, machine_fixture, rows, slipped  # noqa: F401
from physics import LINE, hiss, save_rig

from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import read_model
from hearwhere.edge.setup.finding import Finding
from hearwhere.edge.setup.probes import check_model
from hearwhere.edge.setup.references import reference_inputs, shipped_models

USB = {"board": "respeaker-usb-v2", "device": "hw:CARD=ArrayUAC10"}
JETPACK_6 = "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic, EABI: aarch64\n"


def complaints(findings):
    """What each check that is not content says."""
    unwell = [one for one in findings if one["status"] in ("fail", "warn")]
    assert all(one["remedy"] for one in unwell)
    return {f"{one['status']} {one['check']}": f"{one['detail']} {one['remedy']}" for one in unwell}


def examined(array=USB, seconds=0.25):
    rig = save_rig(Path(), {"array": [array]})
    return complaints(rows("doctor", rig, "--only", "devices", "--seconds", seconds))


def room(channels=6):
    return hiss((channels, 160_000), 0.001)


def test_a_sound_machine_passes_everything(machine):
    machine.add(1, audio=room(), **RESPEAKER)
    done = command("edge-localize", "doctor", "--json")
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, complaints(findings)) == (0, {})
    assert {"capture", "channels", "pipeline"} <= {one["check"] for one in findings}
    timed = [one for one in findings if one["check"] == "onnxruntime"]
    assert [one["subject"] for one in timed] == [path.stem for path in shipped_models()]
    assert all("median_us" in one["figures"] for one in timed)


def test_no_microphone_is_a_failure_that_scripts_can_see(machine):
    done = command("edge-localize", "doctor", "--only", "devices")
    assert done.returncode == 1 and "FAIL" in done.stdout and "Remedy" in done.stdout
    assert "Plug it in" in examined()["fail capture"]
    assert "devices" in examined(LINE)["fail device"]


@pytest.mark.parametrize(
    ("channels", "source", "words"),
    [
        ([2], lambda audio: 0.25, "[2] are silent"),
        ([3], lambda audio: audio[3] / 30, "[3] are silent"),
        ([1, 2, 3, 4], lambda audio: 0, "6-channel firmware"),
        ([4], lambda audio: audio[1], "[1, 4] are copies"),
        ([1, 2, 3, 4], lambda audio: np.clip(audio[1:5] * 1000, -0.999, 0.999), "are clipping"),
    ],
)
def test_bad_channels_are_named(machine, channels, source, words):
    audio = room()
    audio[channels] = source(audio)
    machine.add(1, audio=audio, **RESPEAKER)
    assert words in examined()["fail channels"]


def test_a_quiet_room_and_a_loud_hum_are_no_faults(machine):
    hum = 0.3 * np.sin(np.arange(160_000) * 2 * np.pi * 50 / 16000)
    machine.add(1, audio=room() / 20 + hum, **RESPEAKER)
    machine.add(2, "Quiet", room() / 30)
    assert examined() == examined({**USB, "device": "hw:CARD=Quiet"}) == {}


def test_the_wrong_firmware_and_format(machine):
    machine.add(1, audio=1, **RESPEAKER)
    machine.add(2, "Other", 4, sample_format="S24_3LE")
    found = examined()
    assert all("6_channels_firmware.bin" in found[key] for key in ("fail firmware", "fail capture"))
    machine.add_usb("045e:02ad", "4")
    found = examined({**LINE, "device": "hw:CARD=Other", "format": "S16_LE"})
    assert found.keys() == {"warn firmware", "fail capture"}
    assert "format = 'S24_3LE'" in found["fail capture"]


@pytest.mark.parametrize(
    ("program", "words"), [("pipewire", "udev rule"), ("edge-localize", "systemctl stop")]
)
def test_whoever_holds_the_card_is_named(machine, program, words):
    machine.add(1, **RESPEAKER)
    machine.write("proc/asound/card1/pcm0c/sub0/status", "state: RUNNING\nowner_pid   : 812\n")
    machine.write("proc/812/status", "Name:\tdata-loop.0\nTgid:\t800\n")
    machine.write("proc/800/comm", f"{program}\n")
    assert program in examined()["fail access"] and words in examined()["fail access"]


def test_a_user_outside_the_group(machine, monkeypatch):
    machine.add(1, **RESPEAKER)
    monkeypatch.setattr("os.access", lambda *arguments: False)  # root may open anything
    assert "usermod -aG" in examined()["fail access"]


def test_names_that_will_not_survive_a_reboot(machine):
    machine.add(1, audio=room(), **RESPEAKER)
    assert "hw:CARD=ArrayUAC10" in examined({**USB, "device": "hw:1,0"})["warn identity"]
    machine.add(2, port="3", **{**RESPEAKER, "card_id": "ArrayUAC10_1"})
    assert "port:3610000.usb-2.1" in examined()["fail identity"]
    assert examined({**USB, "device": "port:3610000.usb-2.1"}) == {}


def test_a_wrong_clock_and_a_stalled_one(machine, monkeypatch):
    machine.add(1, audio=room(), extra="ppm -500000", **RESPEAKER)
    assert "claims 16000 Hz" in examined(seconds=1.5)["fail capture"]
    machine.cards.fault("card_ArrayUAC10", "silent").touch()
    monkeypatch.setattr("hearwhere.edge.setup.device_checks._STALL_S", 0.2)
    assert "audio stops" in examined()["fail capture"]


def test_a_kit_is_checked_after_its_rotation_is_undone(machine):
    kit = {"board": "respeaker-6-mic", "device": "hw:CARD=Kit"}
    machine.add(1, "Kit", slipped(np.vstack([room(), room(2) / 100]), 4), sample_format="S32_LE")
    machine.add(2, "Odd", room(8), sample_format="S32_LE")
    assert examined(kit) == {}
    assert examined({**kit, "device": "hw:CARD=Odd"}).keys() == {"fail rotation"}


@pytest.mark.parametrize("path", shipped_models(), ids=lambda path: path.stem)
def test_wrong_outputs_fail_against_the_references(path):
    model = read_model(path)
    infer, first = open_backend(model, "onnxruntime").infer, reference_inputs(model)[0]
    stuck, scaled, void = (
        (lambda x: infer(first)),
        (lambda x: 1.5 * infer(x)),
        (lambda x: infer(x) * np.nan),
    )
    for wrong in (stuck, scaled, void):
        backend = types.SimpleNamespace(infer=wrong, description="A bad one")
        assert check_model(model, backend, "bad").status == "fail"


def test_references_belong_to_their_model(tmp_path):
    first, second = shipped_models()[:2]
    model = read_model(Path(shutil.copy(first, tmp_path)))
    shutil.copy(second.with_suffix(".reference.npz"), model.path.with_suffix(".reference.npz"))
    with pytest.raises(HearwhereError, match="reference"):
        check_model(model, open_backend(model, "onnxruntime"), "onnxruntime")


def test_the_tensorrt_runner_passes_the_check(machine):
    from fakegpu import tensorrt_on_host

    model = read_model(shipped_models()[0])
    assert check_model(model, tensorrt_on_host(model), "tensorrt").status == "ok"


def test_where_tensorrt_works_the_cheaper_is_named_and_a_crash_only_warns(machine, monkeypatch):
    def probe(check):
        cpu_us = {"cuda": 0, "tensorrt": 90, "onnxruntime": 60}[check]
        yield Finding("ok", check, "direct-path", "", figures={"cpu_us": cpu_us} if cpu_us else {})
        if check == "onnxruntime":
            yield Finding("fail", check, "process", "Aborted.", "Use TensorRT.")

    machine.write("etc/nv_tegra_release", JETPACK_6)
    monkeypatch.setattr("hearwhere.edge.setup.doctor._probe", lambda check: list(probe(check)))
    findings = rows("doctor", "--only", "backends")
    assert complaints(findings).keys() == {"warn onnxruntime"}
    assert findings[-1]["detail"].startswith("--backend onnxruntime")


def test_a_jetson_with_no_tensorrt_and_a_back_end_that_crashes(machine, monkeypatch):
    machine.write("etc/nv_tegra_release", JETPACK_6.replace("4.3", "3.0"))
    machine.write("lib/tensorrt.py", "raise ImportError('no libnvdla_compiler.so')")
    machine.write("lib/onnxruntime.py", "import os\nos.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(machine.root / "lib"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    found = complaints(rows("doctor", "--only", "backends"))
    assert "JetPack 6.1" in found["warn system"] and "cuda" in found["fail cuda"].lower()
    assert "libnvdla" in found["fail tensorrt"] and "scripts/install" in found["fail tensorrt"]
    assert "Killed" in found["fail onnxruntime"]
