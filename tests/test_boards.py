"""Board profiles, and what happens at each open: ports, mixer routes and rotation."""

import itertools
import shutil
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import lines
from fakemachine import RESPEAKER, machine_fixture, rows, slipped  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from physics import angular_distance, at, hiss, record, save_rig, syllables

from hearwhere.edge.capture.alsa import AlsaDevice
from hearwhere.edge.capture.pcm import Absent, Overrun
from hearwhere.edge.capture.rotation import Unrotator
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.boards import SHIPPED_BOARDS, load_board
from hearwhere.edge.rig.load import build_rig

KITS = ["respeaker-4-mic-linear", "respeaker-6-mic"]
OWN = 'version = 1\ntitle = "Ours"\nsource = "A ruler"\nula = { count = 3, spacing = 0.05 }\n'
needs_amixer = pytest.mark.skipif(not shutil.which("amixer"), reason="needs alsa-utils")


def device_of(**keys):
    return build_rig({"array": [keys]}).devices[0]


def first_frames(stream):
    while (captured := stream.read(256)) is None:
        time.sleep(0.01)
    return captured[0]


@pytest.mark.parametrize("path", sorted(SHIPPED_BOARDS.glob("*.toml")), ids=lambda path: path.stem)
def test_a_shipped_profile_is_known_by_something_and_gives_its_sources(machine, path):
    board, mics = load_board(path.stem), build_rig({"array": [{"board": path.stem}]}).mics
    assert board.usb_ids or board.card_ids
    assert {"geometry", "stream", "identity"} <= set(board.source)
    assert ("firmware" in board.source) == bool(board.firmware)
    assert not mics[:, 2].any() and (np.linalg.matrix_rank(mics) == 2 or not mics[:, 0].any())


@pytest.mark.parametrize("folder", ["machine/etc", "config"])
def test_users_add_a_profile_with_a_file(machine, tmp_path, folder):
    machine.write(tmp_path / folder / "hearwhere/boards/ours.toml", OWN + 'usb_ids = ["ABCD:0001"]')
    machine.add(1, "Thing", 3, "abcd:0001")
    assert_allclose(build_rig({"array": [{"board": "ours"}]}).mics[:, 1], [-0.05, 0, 0.05])
    assert rows("devices")[0]["boards"] == ["ours"]


def test_the_manual_lists_every_board_and_its_example_loads(machine):
    page = (Path(__file__).parent.parent / "docs/boards.md").read_text()
    assert all(f"| `{path.stem}` |" in page for path in SHIPPED_BOARDS.glob("*.toml"))
    machine.write("etc/hearwhere/boards/ours.toml", page.split("```toml")[1].split("```")[0])
    assert device_of(board="ours").width == 8


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (OWN + "usb_id = []", "ours.toml.*usb_ids"),
        (OWN.partition("ula")[0], "ours.toml.*mics or ula"),
        (OWN + "rotates = true", "rotates = false"),
        (OWN + "rotates = true\ndevice_channels = 8\nempty_channels = [9]", "rotates = false"),
        (OWN + '[mixer]\n"it\'s" = 1', "ours.toml.*mixer"),
    ],
)
def test_a_faulty_profile_is_named(machine, text, words):
    machine.write("etc/hearwhere/boards/ours.toml", text)
    with pytest.raises(InputError, match=words):
        device_of(board="ours")


def test_a_port_gives_its_own_twin_whatever_the_order_of_discovery(machine):
    levels = {"2.1": 0.25, "2.10": 0.5}
    for bus, ports in enumerate(itertools.permutations(levels), 1):
        for number, (suffix, port) in enumerate(zip(("", "_1"), ports, strict=True)):
            twin = {**RESPEAKER, "card_id": f"ArrayUAC10{suffix}", "port": port, "bus": bus}
            machine.add(number, audio=np.full((6, 32000), levels[port]), **twin)
        for port, level in levels.items():
            device = device_of(board="respeaker-usb-v2", device=f"port:3610000.usb-{port}")
            with closing(AlsaDevice(device, "rig")) as stream:
                assert first_frames(stream)[0, 0] == level
        machine.unplug_all()
    with pytest.raises(Absent, match=r"port:3610000\.usb-2\.10"):
        AlsaDevice(device, "rig")


@needs_amixer
def test_the_jetson_route_is_set_at_every_open_for_the_rigs_own_width(machine):
    keys = {"board": "jetson-tdm-line", "device": "hw:CARD=APE"}
    device = device_of(**keys, ula={"count": 8, "spacing": 0.03})
    with pytest.raises(Absent):
        AlsaDevice(device, "rig")
    journal = machine.add_mixer()
    machine.add(1, "APE", 8, sample_format="S32_LE", rate=48000)
    for _ in range(2):
        AlsaDevice(device, "rig").close()
    for told in ("ADMAIF1 Mux=I2S2", "mode=dsp-a", "Client Channels=8", "Rate=48000", "Width=0"):
        assert journal.read_text().count(f"{told}\n") == 2
    faults = {"ADMAIF1 Mux": "I2S1, I2S2", "I2S2 FSYNC Width": "max=255", "I2S9 Mux": "controls"}
    for control, advice in faults.items():
        value = 999 if "Width" in control else "I2S7"
        with pytest.raises(InputError, match=f"{control}.*{advice}"):
            AlsaDevice(device_of(**keys, mixer={control: value}), "rig")


def kit_audio(board, seconds=1.5, azimuth=35):
    """The converters of unused channels have a little noise too."""
    audio = record({"array": [{"board": board}]}, (syllables(seconds), at(azimuth)))
    return audio + hiss(audio.shape, 1e-5, seed=5)


def unrotated(board, audio, **keys):
    unrotate = Unrotator(device_of(board=board, **keys).slots, 8, 16000, "kit")
    blocks = np.array_split(audio.T.astype(np.float32), audio.shape[1] // 1000)
    return np.concatenate([unrotate(block) for block in blocks]).T


def assert_in_order(found, audio):
    """To the sample, at the end; all channels may be one sample late."""
    tail = found[:4, -4000:], audio[:4].astype(np.float32)
    late = int(not np.array_equal(tail[0][1], tail[1][1, -4000:]))
    assert_array_equal(tail[0], np.roll(tail[1], late, axis=1)[:, -4000:])


@pytest.mark.parametrize("board", KITS)
@pytest.mark.parametrize("rotate", [slipped, lambda audio, slots: np.roll(audio, slots, axis=0)])
def test_every_rotation_is_undone(board, rotate):
    for shift, azimuth in zip(range(8), itertools.cycle((35, -70, 5))):
        audio = kit_audio(board, azimuth=azimuth)
        assert_in_order(unrotated(board, rotate(audio, shift)), audio)


@pytest.mark.parametrize("board", KITS)
@pytest.mark.parametrize("trouble", ["playback", "dead microphone", "quiet room"])
def test_rotation_is_found_through(board, trouble):
    audio = kit_audio(board)
    if trouble == "playback":
        audio[6:] += hiss(audio.shape[1], 0.2)
    elif trouble == "dead microphone":
        audio[0] = 0
    else:
        audio[: 4 if "linear" in board else 6] = hiss((1, audio.shape[1]), 1e-4)
    for shift in (0, 2, 4, 6):
        assert_in_order(unrotated(board, slipped(audio, shift)), audio)


@pytest.mark.parametrize("board", KITS)
def test_a_slip_in_mid_stream_is_followed(board):
    audio = kit_audio(board, 2.5)
    assert_in_order(unrotated(board, np.hstack([audio, slipped(audio, 4)])), audio)


@pytest.mark.parametrize(("board", "count"), [(KITS[0], 4), (KITS[1], 6)])
@pytest.mark.parametrize("first", [2, 6])
def test_a_rig_that_counts_the_channels_as_they_once_came_gets_its_microphones(board, count, first):
    channels, audio = [(first + n) % 8 for n in range(count)], kit_audio(board)
    rig = build_rig({"array": [{"board": board, "channels": channels}]})
    assert rig.playback_columns == ((first + 6) % 8,)
    for shift in range(8):
        found = unrotated(board, slipped(audio, shift), channels=channels)
        assert_in_order(found[rig.columns], audio)


def test_channels_that_fit_no_rotation_are_refused():
    with pytest.raises(InputError, match=r"\[0, 1, 2, 3\], or set rotates = false"):
        device_of(board=KITS[0], device="mic", channels=[0, 2, 4, 6])


def test_an_unknown_rotation_gives_silence_and_says_so(caplog):
    assert not unrotated(KITS[1], hiss((8, 64000), 0.01)).any()
    assert caplog.text.count("cannot yet tell") == 1


def test_an_overrun_starts_the_search_again(plug_in):
    plug_in(slipped(kit_audio(KITS[0], 20), 2), sample_format="S32_LE")
    with closing(AlsaDevice(device_of(board=KITS[0], device="mic"), "rig")) as stream:
        with pytest.raises(Overrun):
            while stream.unrotator.shift is None:
                first_frames(stream)
            while True:
                time.sleep(1)
                first_frames(stream)
        assert stream.unrotator.shift is None


@pytest.mark.parametrize(
    ("keys", "shift"),
    [({"board": KITS[0]}, 6), ({"board": KITS[1], "channels": [2, 3, 4, 5, 6, 7]}, 2)],
)
def test_the_daemon_hears_a_rotated_kit_aright(plug_in, tmp_path, keys, shift):
    plug_in(slipped(kit_audio(keys["board"], 30), shift), sample_format="S32_LE")
    rig = save_rig(tmp_path, {"array": [keys | {"device": "mic"}]})
    heard = [s for line in lines("run", rig, "--duration", 2) for s in line["sources"][:1]]
    assert angular_distance(np.median([source["azimuth_deg"] for source in heard]), 35) < 3
