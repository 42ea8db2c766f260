from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from physics import LINE
from scipy.spatial.transform import Rotation

import hearwhere.firmware_cfg
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.boards import board_names
from hearwhere.edge.rig.load import build_rig, load_rig
from hearwhere.edge.rig.shape import COMPACT_M, distances

angles = st.floats(-360, 360)
seeded = settings(derandomize=True, deadline=None, max_examples=40)


def test_a_ula_lies_along_y_from_its_negative_end():
    rig = build_rig({"array": [{"ula": {"count": 4, "spacing": 0.026}}]})
    assert_allclose(rig.mics, [[0, y, 0] for y in (-0.039, -0.013, 0.013, 0.039)])
    assert rig.speed_of_sound == pytest.approx(343.2, abs=0.05)


@seeded
@given(angles, angles, angles)
def test_angles_turn_an_array_as_in_ros(yaw, pitch, roll):
    mics = [[0.03, 0, 0], [0, 0.04, 0], [0, 0, 0.05], [0, 0, 0]]
    keys = {"yaw_deg": yaw, "pitch_deg": pitch, "roll_deg": roll, "position": [1, 2, 3]}
    turned = Rotation.from_euler("xyz", [roll, pitch, yaw], degrees=True).apply(mics)
    assert_allclose(
        build_rig({"array": [{"mics": mics, **keys}]}).mics - [1, 2, 3], turned, atol=1e-9
    )


def test_devices_stand_side_by_side_in_the_order_first_named():
    arrays = [
        {**LINE, "device": "b"},
        {"board": "respeaker-usb-v2", "device": "a", "position": [1, 0, 0]},
        {**LINE, "device": "b", "position": [2, 0, 0]},
        {**LINE, "channels": [4, 1, 2, 0], "position": [3, 0, 0]},
    ]
    rig = build_rig({"array": arrays})
    assert rig.columns.tolist() == [0, 1, 2, 3, 9, 10, 11, 12, 4, 5, 6, 7, 18, 15, 16, 14]
    assert [(d.name, d.width) for d in rig.devices] == [("b", 8), ("a", 6), (None, 5)]
    assert rig.playback_columns == (13,)


def test_keys_beside_a_board_override_it():
    rig = build_rig({"array": [{"board": "respeaker-usb-v2", **LINE, "rate": 48000}]})
    assert (rig.devices[0].rate_hz, rig.devices[0].format) == (48000, "S16_LE")
    assert not rig.mics[:, 0].any()


@pytest.mark.parametrize(
    ("keys", "area", "heights"),
    [({}, {}, (0, 0)), ({"position": [0, 0, 0.5]}, {}, (1.1, 1.8)), ({}, {"z": 2}, (2, 2))],
)
def test_talker_heights(keys, area, heights):
    assert build_rig({"array": [{**LINE, **keys}], "area": area}).talker_heights == heights


@seeded
@given(st.integers(2, 32), st.floats(0.01, 0.15))
def test_wide_lines_split_into_compact_subarrays(count, spacing):
    subarrays = build_rig({"array": [{"ula": {"count": count, "spacing": spacing}}]}).subarrays
    assert sorted(np.concatenate([own.rows for own in subarrays])) == list(range(count))
    assert all(len(p.rows) >= 2 and distances(p.mics).max() <= COMPACT_M for p in subarrays)


def test_scattered_pairs_stay_pairs():
    centres = np.random.default_rng(0).uniform(0, 4, (6, 1, 3))
    mics = (centres + np.array([[0, 0, 0], [0.04, 0, 0]])).reshape(-1, 3)
    subarrays = build_rig({"array": [{"mics": mics.tolist()}]}).subarrays
    assert sorted(own.rows.tolist() for own in subarrays) == [[n, n + 1] for n in range(0, 12, 2)]


def test_shipped_boards_and_rigs_load():
    examples = sorted((Path(hearwhere.firmware_cfg.__file__).parent / "rigs").glob("*.toml"))
    rigs = [
        *map(load_rig, examples),
        *(build_rig({"array": [{"board": b}]}) for b in board_names()),
    ]
    assert examples and all(len(rig.mics) >= 4 for rig in rigs)


ULA = "[[array]]\nula = { count = 4, spacing = 0.026 }\n"
FAULTS = {
    ULA + "yaw = 3": ["array[0].yaw", "yaw_deg"],
    ULA + "speed_of_sound = 340": ["speed_of_sound", "top of the file"],
    ULA.replace("0.026", "26"): ["spacing", "metres"],
    ULA.replace("0.026", "2.6"): ["spacing", "metres"],
    "[[array]]\nmics = [[0, -39, 0], [0, 39, 0]]": ["mics", "metres"],
    ULA + "position = [200, 0, 500]": ["position", "metres"],
    ULA + "[area]\nx = [0, 8000]": ["area.x", "metres"],
    ULA + "[area]\nx = [8, 0]": ["area.x", "[low, high]"],
    "[[array]]\nmics = [[0, 0, 0], [0, 0.1, 0], [0, 0.1, 0]]": ["1 and 2 coincide"],
    ULA + ULA: ["coincide", "position"],
    ULA + "channels = [0, 1, 2]": ["3 entries for 4"],
    ULA + "channels = [0, 1, 1, 2]": ["channel 1", "twice"],
    ULA + "channels = [1, 2, 3, 4]\ndevice_channels = 4": ["channel 4", "count from 0"],
    ULA + "position = [0, nan, 0]": ["position", "finite"],
    ULA + "yaw_deg = true": ["yaw_deg", "number"],
    ULA + 'format = "S8"': ["format", "S16_LE"],
    ULA + "pitch_deg = 0\nroll_deg = 90": ["upright"],
    ULA.replace("count = 4", "count = 33"): ["count", "32"],
    ULA.replace("[[array]]", "[array]"): ["double brackets"],
    ULA.replace("0.026", "0,026"): ["not valid TOML", "0,026"],
    "version = 2\n" + ULA: ["version", "upgrade"],
    "speed_of_sound = 343\ntemperature_c = 20\n" + ULA: ["Keep one"],
    '[[array]]\nboard = "nope"': ["nope", "respeaker-usb-v2"],
    '[[array]]\nname = "a"': ["no microphones"],
    ULA + "[[mask]]\nazimuth_deg = [0, 360]": ["masks"],
    ULA + "yaw_deg =\N{NO-BREAK SPACE}90": ["line 3", "no-break space"],
    ULA + "name = \N{LEFT DOUBLE QUOTATION MARK}a": ["left double quotation mark"],
    "": ["array is missing"],
    ULA + "yaw_deg = 1.5708": ["yaw_deg is 1.5708", "radians", "yaw_deg = 90"],
    ULA + "yaw_deg = -0.7853981633974483": ["yaw_deg", "radians", "= -45"],
    ULA + "roll_deg = 3.14": ["roll_deg", "radians", "= 180"],
    ULA + "roll_deg = 3.1415\nyaw_std_deg = 1": ["roll_deg", "radians", "= 180"],
    ULA + "pitch_deg = 0.1745": ["pitch_deg", "radians", "= 10"],
    ULA + "[[mask]]\nazimuth_deg = [-1.57, 1.57]": ["mask", "radians", "[-90, 90]"],
    ULA + "[[mask]]\nazimuth_deg = [2.8, 3.5]": ["mask", "radians", "[160, 201]"],
    3 * "[[array]]\nmics = [[0, 0, 0]]\n": ["one microphone", "in one [[array]]"],
    ULA + "[[array]]\nmics = [0, 0.1, 0]": ["array[1] has one microphone"],
    ULA.replace("count = 4", "count = 1"): ["has one microphone"],
}


@pytest.mark.parametrize("text", FAULTS, ids=[words[0] for words in FAULTS.values()])
def test_a_fault_names_the_file_the_key_and_the_remedy(tmp_path, text):
    (tmp_path / "robot.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError) as raised:
        load_rig(tmp_path / "robot.toml")
    for word in ["robot.toml", *FAULTS[text]]:
        assert word in str(raised.value)


@pytest.mark.parametrize(
    "keys",
    [
        "yaw_deg = 1.6\npitch_deg = 3\nroll_deg = -0.52",
        "yaw_deg = 1.5634",
        "yaw_deg = 3.14\nposition = [1.2043, 0.0, 0.5]",
        "yaw_deg = -1.57\nyaw_std_deg = 0.3",
        "[[mask]]\nazimuth_deg = [-2.5, 2.5]",
    ],
)
def test_small_angles_in_degrees_are_not_taken_for_radians(tmp_path, keys):
    (tmp_path / "rig.toml").write_text(ULA + keys)
    assert load_rig(tmp_path / "rig.toml").arrays[0].rig_from_array[0, 0] > 0.99


def test_a_file_from_windows_reads_the_same(tmp_path):
    (tmp_path / "rig.toml").write_bytes(ULA.replace("\n", "\r\n").encode("utf-8-sig"))
    assert len(load_rig(tmp_path / "rig.toml").mics) == 4
