"""`devices` and `init`."""

from pathlib import Path

import numpy as np
import pytest
from commands import command, locate, refusal
from fakemachine import RESPEAKER, invoke, machine_fixture, rows  # noqa: F401
from numpy.testing import assert_allclose
from physics import angular_distance, at, hiss, propagate, syllables

from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.rig.schema import read_toml

TRIANGLE = [(0.04, 0.0, 0.0), (-0.02, 0.035, 0.0), (-0.02, -0.035, 0.0)]
ROW = [(-0.06, 0.0, 0.0), (0.0, 0.0, 0.0), (0.04, 0.0, 0.0)]


def odas(mics=TRIANGLE, channels=(4, 1, 3), width=5, facing=(0, 0, 1), source=None):
    cone = f"direction = {tuple(map(float, facing))}; angle = (80.0, 100.0);"
    groups = ",\n".join(f"    {{ mu = {tuple(mic)}; {cone} }}" for mic in mics)
    return f"""# Our robot's head
raw: {{
  fS = 48000; hopSize = 512; nBits = 32; nChannels = {width};
  interface: {{ {source or 'type = "soundcard"; card = 2; device = 0;'} }}
}}
mapping: {{ map: {channels}; }}
general: {{
  speedofsound: {{ mu = 340.0; sigma2 = 25.0; }};
  mics = (
{groups}
  );
  spatialfilters = ( {{ {cone} }} );
}};
ssl: {{ nPots = 4; }}  // ignored
"""


def initialized(*options):
    invoke("init", "--force", *options)
    return load_rig("rig.toml")


def imported(text, name="head.cfg"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return initialized("--odas", name)


def test_devices_knows_boards_by_usb_id_and_spots_wrong_firmware(machine):
    machine.add(0, "APE")
    machine.add(1, audio=1, **RESPEAKER)
    machine.add(2, "Array", 7, "045e:097e", "2.2", "Azure Kinect Microphone Array")
    machine.add(10, "Array_1", 6, "2886:001a", "3")
    machine.add_usb("045e:02ad", "4.1")
    hub, respeaker, azure, xvf, kinect = rows("devices")
    assert (hub["device"], hub["boards"]) == ("hw:CARD=APE", ["jetson-tdm-line"])
    assert respeaker["channels"] == [1] and "6_channels_firmware.bin" in respeaker["fault"]
    assert (azure["boards"], azure["fault"]) == ([], None)
    assert (xvf["boards"], xvf["device"]) == (["respeaker-xvf3800"], "port:3610000.usb-3")
    assert "kinect-audio-setup" in kinect["fault"]
    assert "hw:CARD=ArrayUAC10" in invoke("devices").output
    assert len(rows("devices", "--boards")) == 10


def test_init_writes_the_one_board_and_never_replaces_a_file_unasked(machine):
    machine.add(0, "APE")
    assert "No known board" in refusal("init")
    machine.add(1, **RESPEAKER)
    assert command("edge-localize", "init").returncode == 0
    (device,) = load_rig("rig.toml").devices
    assert (device.name, device.width) == ("hw:CARD=ArrayUAC10", 6)
    Path("rig.toml").write_text("mine")
    assert "--force" in refusal("init") and Path("rig.toml").read_text() == "mine"


def test_twins_get_the_same_rig_after_any_boot(machine):
    texts = []
    for bus, ports in enumerate([("2.1", "2.3"), ("2.3", "2.1")], 1):
        machine.add(1, port=ports[0], bus=bus, **RESPEAKER)
        machine.add(2, port=ports[1], bus=bus, **{**RESPEAKER, "card_id": "ArrayUAC10_1"})
        names = [device.name for device in initialized().devices]
        texts.append(Path("rig.toml").read_text())
        machine.unplug_all()
    assert names == ["port:3610000.usb-2.1", "port:3610000.usb-2.3"]
    assert texts[0] == texts[1] and "placeholders" in texts[0]


def test_kits_that_share_a_card_id_must_be_told_apart(machine):
    machine.add(1, "seeed8micvoicec", 8)
    with pytest.raises(InputError, match="--board respeaker-4-mic-linear or --board respeaker-6"):
        initialized()
    assert len(initialized("--board", "respeaker-6-mic").mics) == 6


def test_a_line_of_ones_own(machine):
    machine.add(3, "Mine", 8, "1234:5678", product='Odd "name"\n[area]')
    with pytest.raises(InputError, match="--ula"):
        initialized("--device", "hw:3")
    rig = initialized("--device", "hw:3", "--ula", 5, 0.03)
    assert (rig.devices[0].name, rig.width, len(rig.mics)) == ("hw:CARD=Mine", 8, 5)
    (device,) = initialized("--board", "jetson-tdm-line", "--ula", 8, 0.03).devices
    assert device.name == "hw:CARD=APE" and dict(device.mixer)["I2S2 Client Channels?"] == "8"
    with pytest.raises(InputError, match="metres"):
        invoke("init", "new.toml", "--device", "hw:3", "--ula", 4, 26)
    assert not Path("new.toml").exists()


def test_an_odas_file_gives_its_geometry_channels_and_stream(machine):
    assert imported(odas()).devices[0].name == "hw:2,0"
    machine.add(2, "Head", 5)
    rig = imported(odas().replace("\n", "\r\n").encode("utf-8-sig"), "a\n[area]\nz = 1 #.cfg")
    (device,) = rig.devices
    assert (device.name, device.width, device.rate_hz) == ("hw:CARD=Head", 5, 48000)
    assert (device.format, rig.speed_of_sound, rig.area_z) == ("S32_LE", 340, None)
    assert rig.columns.tolist() == [3, 0, 2] and not rig.masks_deg
    assert_allclose(rig.mics, TRIANGLE)
    named = odas(source='type = "soundcard_name"; devicename = "a\\"b\\\\";')
    assert imported(named).devices[0].name == 'a"b\\'
    assert imported(odas(source='type = "file"; path = "x.raw";')).devices[0].name is None


@pytest.mark.parametrize(
    ("mics", "facing", "talker"),
    [(TRIANGLE, (0, 0, -1), at(130, z=-1.5)), (ROW, (0, -1, 0), at(-60)), (ROW, (0, 1, 0), at(60))],
)
def test_a_talker_is_found_on_the_side_that_odas_searched(machine, mics, facing, talker):
    assert_allclose(imported(odas(mics, (1, 2, 3), 3, facing)).mics, mics, atol=1e-12)
    audio = propagate(syllables(1), talker, mics, speed=340) + hiss((3, 16000))
    source = locate(read_toml(Path("rig.toml")), audio)[0]
    assert angular_distance(source.azimuth_deg, np.degrees(np.arctan2(talker[1], talker[0]))) < 4
    assert (source.elevation_deg or 0) * talker[2] >= 0


def test_fixed_targets_become_beams(machine):
    target = 'sst: { target = ({ tag = "a{b"; x = 0.0; y = -2.0; z = 2.0; }); };'
    (beam,) = imported(odas() + target).beams
    assert beam.name == "a_b"
    assert_allclose(beam.direction, [0, -(0.5**0.5), 0.5**0.5], atol=1e-9)


def test_a_known_board_in_an_odas_file_brings_its_playback_channel(machine):
    square = [(0.032, 0.0, 0.0), (0.0, 0.032, 0.0), (-0.032, 0.0, 0.0), (0.0, -0.032, 0.0)]
    assert imported(odas(square, (4, 5, 2, 3), 6)).playback_columns == (5,)
    assert imported(odas(square, (2, 3, 4, 5), 6)).playback_columns == ()


def filtered(mics, direction, angle):
    text = odas(mics, (1, 2, 3), 3).partition("  spatialfilters")[0]
    cone = f"direction = {tuple(map(float, direction))}; angle = {angle};"
    return imported(f"{text}spatialfilters = ({{ {cone} }});\n}};\n")


@pytest.mark.parametrize(
    ("mics", "direction", "angle", "masks"),
    [
        (TRIANGLE, (0.26, 0, 0.97), (40, 50), []),  # it holds the zenith, and so every azimuth
        (TRIANGLE, (1, 0, 0), (20, 30), [(25, 335)]),
        # A cone of half-angle a at elevation e spans asin(sin a / cos e) each way.
        (TRIANGLE, (0.966, 0, 0.259), (8, 12), [(10.4, 349.6)]),
        (TRIANGLE, (0, 0.5, 0.866), (10, 20), [(121.2, 58.8)]),
        (ROW, (0, 0.966, 0.259), (8, 12), [(100, 80)]),
        (ROW, (0, 0, 1), (20, 30), [(115, 245), (295, 65)]),  # only the ends can be told apart
        (ROW, (0, 0, 1), (80, 90), []),
    ],
)
def test_a_spatial_filter_masks_the_azimuths_that_it_never_passes(
    machine, mics, direction, angle, masks
):
    found = filtered(mics, direction, angle).masks_deg
    assert_allclose(np.reshape(found, (-1, 2)), np.reshape(masks, (-1, 2)), atol=1.5)


def test_a_talker_is_heard_inside_a_tilted_cone(machine):
    filtered(TRIANGLE, (0.26, 0, 0.97), (40, 50))
    audio = propagate(syllables(1), at(100, 1, z=1.5), TRIANGLE, speed=340) + hiss((3, 16000))
    assert angular_distance(locate(read_toml(Path("rig.toml")), audio)[0].azimuth_deg, 100) < 4


def test_a_known_board_keeps_the_stream_that_odas_used(machine):
    square = [(-0.032, 0.0, 0.0), (0.0, -0.032, 0.0), (0.032, 0.0, 0.0), (0.0, 0.032, 0.0)]
    (device,) = imported(odas(square, (2, 3, 4, 5), 6)).devices
    assert "board" in read_toml(Path("rig.toml"))["array"][0]
    assert (device.rate_hz, device.format) == (48000, "S32_LE")
    from_file = odas(source='type = "file";').replace("nBits = 32", "nBits = 24")
    assert imported(from_file).devices[0].format == "S24_3LE"


def test_an_included_file_is_read_in_its_place(machine):
    head, mark, rest = odas().partition("mapping:")
    Path("rest.cfg").write_bytes((mark + rest).replace("\n", "\r\n").encode("utf-8-sig"))
    assert_allclose(imported(f'{head}  @include "rest.cfg"\n').mics, TRIANGLE)


def test_microphones_in_one_place_are_left_out(machine):
    assert imported(odas([*TRIANGLE, TRIANGLE[0]], (1, 2, 3, 4))).columns.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (odas(channels=(0, 1, 2)), r"mapping\.map\[0\]"),
        (odas(channels=(1, 2)), "3 microphones"),
        (odas(channels=(1, 2, 9)), "nChannels is 5"),
        (odas([tuple(1000 * x for x in mic) for mic in TRIANGLE]), "metres"),
        (odas()[:150], "not an ODAS"),
        (odas().replace("fS", "fs"), "raw.fS is missing"),
        ("version = 1\n[[array]]\n", "not an ODAS"),
        ("a = " + "(" * 5000, "not an ODAS"),
        ('@include "head.cfg"\n', "circle"),
        (b"\xff\xfe", "UTF-8"),
    ],
    ids=range(10),
)
def test_a_faulty_odas_file_is_named_and_nothing_is_written(machine, text, words):
    with pytest.raises(InputError, match=rf"(?s)head\.cfg.*{words}"):
        imported(text)
    assert not Path("rig.toml").exists()
