"""What surrounds a solve: the user's files, the reports and the live guide."""

import json
import logging
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
import tomli
from clapping import ENDS, GUIDED, LINE, UNEVEN, calibrate, claps
from commands import command, installed, refusal
from physics import at, hiss, save_rig
from playwright.sync_api import sync_playwright

from hearwhere.calibration import stages
from hearwhere.calibration.guide import Guide
from hearwhere.calibration.outcome import Outcome, Unsettled
from hearwhere.calibration.recordings import join_blocks
from hearwhere.calibration.rig_file import calibrated
from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.load import build_rig, load_rig

RIG, TRUE = {"array": [LINE]}, {"array": [UNEVEN]}
LIVE = {"array": [{**LINE, "device": "mic"}]}
COMMENTED = {
    "ula": "[[array]]  # one\nula = { count = 4, spacing = 0.026 }  # two\nyaw_deg = 5  # three\n",
    "table": "[[array]]\nyaw_deg = 5  # one\n[array.ula]  # two\ncount = 4  # three\n"
    "spacing = 0.026\n",
    "mics": "[[array]]\nyaw_deg = 5\nmics = [  # one\n  [0, 0, 0],  # two\n  [0, 0.03, 0],\n"
    "  [0, 0.06, 0],\n  [0, 0.09, 0],\n]  # three\n",
    "dotted": "[[array]]  # one\nula.count = 4  # two\nula.spacing = 0.026  # three\nyaw_deg = 5\n",
    "inline": "# one\narray = [{ ula = { count = 4, spacing = 0.026 }, yaw_deg = 5 }]"
    "  # two\n# three\n",
}


@pytest.mark.parametrize("style", COMMENTED)
def test_comments_and_other_keys_survive(style):
    text = f"speed_of_sound = 340  # zero\n{COMMENTED[style]}\n# four\n[area]\nx = [0, 5]  # five\n"
    keys = {"mics": UNEVEN["mics"], "ula": None, "delays_us": [1.0, 0.0, 0.0, -1.0]}
    outcome = Outcome("", array_keys={0: keys}, turns_deg={0: 2.5})
    outcome.rig_keys = {"temperature_c": 25.0, "speed_of_sound": None}
    new, _ = calibrated(text, outcome)
    assert all(f"# {word}" in new for word in ("zero", "one", "two", "three", "four", "five")), new
    assert style in ("table", "inline") or "# four\n[area]" in new
    array = {**UNEVEN, "delays_us": keys["delays_us"], "yaw_deg": 7.5}
    assert tomli.loads(new) == {"temperature_c": 25, "array": [array], "area": {"x": [0, 5]}}


def test_a_rig_that_would_not_load_is_not_written():
    with pytest.raises(Unsettled, match="would not load"):
        calibrated(COMMENTED["ula"], Outcome("", array_keys={0: {"delays_us": [900, 0, 0, 0]}}))


def test_a_refusal_leaves_a_report_and_no_rig_and_the_next_try_keeps_it(tmp_path):
    done, report = calibrate(tmp_path, "spacing", RIG, claps(TRUE, ENDS[::2]))
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert report["verdict"] == "refused" and not (tmp_path / "new.toml").exists()
    rig = tmp_path / "windows.toml"
    rig.write_bytes(b"\xef\xbb\xbf" + COMMENTED["ula"].replace("\n", "\r\n").encode())
    done, first = calibrate(tmp_path, "spacing", rig, claps(TRUE, ENDS), "--json")
    assert first == report and (tmp_path / "new-report-2.json").read_text() == done.stdout
    assert list(json.loads(done.stdout))[:2] == ["version", "verdict"]
    assert "# two" in (tmp_path / "new.toml").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--out", "rig.toml", "--force"], "is an input"),
        (["--out", "nowhere/new.toml"], "folder is missing"),
        (["--out", "new.toml", "--length", "front", 0.078], "no array 'front'. Use array1"),
    ],
)
def test_bad_arguments_are_refused_before_any_clap(tmp_path, options, words):
    before = save_rig(tmp_path, RIG).read_bytes()
    assert words in refusal("spacing", "rig.toml", *options, name="edge-calibrate", cwd=tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_an_endless_recording_is_refused():
    block = Block.unbroken(np.zeros((4, 1024), np.float32), 1)
    with pytest.raises(InputError, match="over 10 minutes"):
        join_blocks(iter(lambda: block, None), build_rig(RIG), "long.wav")


def test_help_imports_none_of_the_work():
    code = (
        "import sys, hearwhere.calibration.cli.main; print({'numpy', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_page_stands_alone_and_shows_names_as_text(tmp_path):
    name = '<img src=x onerror="document.title=1"> & `Zoë`'
    audio = claps(RIG, GUIDED)[[1, 0, 2, 3]]
    done, _ = calibrate(tmp_path, "channels", {"array": [{**LINE, "name": name}]}, audio)
    assert done.returncode == 0, done.stderr
    with sync_playwright() as playwright:
        browser = shutil.which("chromium") or shutil.which("chromium-browser")
        page, fetched = playwright.chromium.launch(executable_path=browser).new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.set_viewport_size({"width": 380, "height": 700})
        page.goto((tmp_path / "new-report.html").as_uri())
        assert page.inner_text("body").startswith("Good") and len(fetched) == 1
        row = page.locator(".values tr").nth(1).locator("td").all_inner_texts()
        assert row[:4] == [name, "channels", "[0, 1, 2, 3]", "[1, 0, 2, 3]"]
        assert (page.locator("img").count(), page.locator("svg").count()) == (0, 3)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_guide_counts_only_claps_that_will_do(caplog):
    rig, (plus, minus) = build_rig(RIG), ENDS[:2]
    audio = claps(TRUE, [plus] * 2 + [at(20)] + [plus] * 4 + [minus] * 5 + [at(0)] * 3, every_s=0.5)
    with caplog.at_level(logging.INFO, "hearwhere"):
        guide = Guide(rig, stages.for_spacing(rig, [0]))
        for block in array_blocks(audio, rig):
            if not guide.done:
                guide.hear(block)
    said = [message.strip() for message in caplog.messages]
    assert sum(words.startswith("clap ") for words in said) == 10
    assert "70° off" in said[3] and "other end" in said[7] and "wrong end" in said[8]
    assert said[-1] == "That is enough." and 5.6 < guide.seconds < 6.3


def test_live_it_guides_stops_and_keeps_a_recording_that_gives_the_same(plug_in, tmp_path):
    # Claps may be lost to a loaded machine, so there are some to spare at each end.
    plug_in(claps(TRUE, [at(0)] + [ENDS[0]] * 7 + [ENDS[1]] * 9))
    done, live = calibrate(tmp_path, "spacing", LIVE, None)
    assert done.returncode == 0 and "clap 5 of 5" in done.stderr, done.stderr
    np.testing.assert_allclose(load_rig(tmp_path / "new.toml").mics, UNEVEN["mics"], atol=2e-4)
    words = "spacing", tmp_path / "rig.toml", live["recording"], "--out", tmp_path / "again.toml"
    assert command("edge-calibrate", *words).returncode == 0
    assert (tmp_path / "again.toml").read_text() == (tmp_path / "new.toml").read_text()


def test_ctrl_c_ends_the_recording_and_keeps_it(plug_in, tmp_path):
    plug_in(hiss((4, 16000 * 30), 1e-3))
    words = [installed("edge-calibrate"), "verify", save_rig(tmp_path, LIVE)]
    process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
    assert "Recording to" in process.stderr.readline()
    while soundfile.info(next(tmp_path.glob("verify-*.wav"))).duration < 1:
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert "Too few claps" in process.communicate(timeout=60)[1] and process.returncode == 2


def test_live_mount_keeps_the_poses_on_the_recordings_time(plug_in, tmp_path):
    plug_in(hiss((4, 16000 * 3), 1e-3))
    rows = [f"{time.time() + n / 4},{n / 100},0,0\n" for n in range(2400)]
    (tmp_path / "odom.csv").write_text("".join(["t,x,y,yaw_deg\n", *rows, "17"]))
    done, _ = calibrate(tmp_path, "mount", LIVE, None, "--poses", "odom.csv", "--duration", 1)
    assert done.returncode == 2 and "heard for under 8 s" in done.stderr
    kept = np.loadtxt(next(tmp_path.glob("new-*.poses.csv")), delimiter=",", skiprows=1)
    assert -2 < kept[0, 0] < 0 and 1 < kept[-1, 0] < 6
