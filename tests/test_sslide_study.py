"""`edge-train reproduce sslide`, its scoring, and its readers of real rooms."""

import json
import shutil

import numpy as np
import pytest
import scipy.io
import soundfile
from physics import propagate, record, syllables

from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.cli.main import edge_train
from hearwhere.train.evaluation.paper_room import SIZE, paper_rig
from hearwhere.train.scenes.corpus import speech_corpus
from hearwhere.train.sslide.clips import Frames, clip_rows
from hearwhere.train.sslide.site import Site
from hearwhere.train.sslide.study import mird
from hearwhere.train.sslide.study.rooms import measured_rooms
from hearwhere.train.sslide.study.scoring import Answer, method_answerer, score


def reproduce(speech, work, *more):
    words = ("reproduce", "sslide", "--preset=tiny", "--speech", speech, "--work", work, *more)
    edge_train([*map(str, words), "--device=cpu"], standalone_mode=False)
    (folder,) = work.glob("reproduce-sslide-tiny-*")
    return folder


def cell(folder, table, row, column):
    section = (folder / "results.md").read_text().split(f"## {table}")[1]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    rows = [[text.strip() for text in cells] for cells in rows]
    return next(cells for cells in rows if row in cells[:2])[rows[0].index(column)]


def write_mird(folder, rt60_s, reverse=False):
    """Free-field responses in the database's names and layout."""
    mics = mird.mird_site().rig.mics[:: -1 if reverse else 1]
    for (range_m, angle_deg), place in zip(mird.SPOTS, mird.spot_places(), strict=True):
        name = (
            f"Impulse_response_Acoustic_Lab_Bar-Ilan_University_(Reverberation_{rt60_s:.3f}s)_"
            f"8-8-8-8-8-8-8_{range_m}m_{angle_deg % 360:03}.mat"
        )
        response = propagate(np.eye(1, 900, 200)[0], place, mics, 48_000)
        scipy.io.savemat(folder / name, {"impulse_response": response.T})


def frames_of(folder, audio, place):
    np.save(folder / "clip.npy", clip_rows(audio[None] / audio.std(), np.array([place])))
    return Frames((folder / "clip.npy",), np.arange(audio.shape[1] // 256))


def test_the_study_fills_its_tables_and_does_no_job_twice(tmp_path, speech_folder):
    folder = reproduce(speech_folder, tmp_path, "--only", "room-*.music")
    assert cell(folder, "Table 1", "sslide, by frame", "room-0.6") == "- (0.77)"
    (first,) = (folder / "errors").iterdir()
    written = first.stat().st_mtime_ns
    reproduce(speech_folder, tmp_path)
    assert first.stat().st_mtime_ns == written

    def mean(job, measure, test="test"):
        return np.mean(json.loads((folder / f"errors/{job}.json").read_text())[test][measure])

    expected = f"{mean('room-0.6.frame.ablation', 'm'):.2f} (1.8)"
    assert cell(folder, "Table 1", "ablation, by frame", "room-0.6") == expected
    expected = f"{mean('twin-0.61.frame.sbl', 'deg'):.1f} (18)"
    assert cell(folder, "Table 2", "sbl", "twin-0.61") == expected
    expected = f"{mean('twin-0.61.frame.phase-cnn', 'deg', 'new speech'):.1f} (23.9)"
    assert cell(folder, "Table 3", "new speech", "phase-cnn °") == expected
    for row in ("sslide, by position", "direct-path", "sslide, by position, whole clips"):
        assert float(cell(folder, "Table 1", row, "room-0.6")) > 0
    assert "simulation of MIRD's geometry" in (folder / "results.md").read_text()
    assert (folder / "sslide-cdf.png").stat().st_size > 10_000


def test_a_pattern_that_matches_no_job_is_refused(tmp_path, speech_folder):
    with pytest.raises(InputError, match="matches no job"):
        reproduce(speech_folder, tmp_path, "--only", "kitchen*")


def test_errors_are_in_metres_and_in_degrees_from_each_arrays_broadside(tmp_path):
    rig, test = build_rig(paper_rig(True)), frames_of(tmp_path, np.eye(12, 512), [4.0, 2.5, 2.0])
    answer = Answer(np.array([4.0, 3.5, 2.0]))
    errors = score(rig, lambda _: ([answer] * 2, lambda: answer), test, whole_clips=True)
    assert errors["m"] == pytest.approx([1, 1])
    assert errors["clip deg"] == pytest.approx([2 / 3 * np.degrees(np.arctan(1 / 3.99))])


@pytest.mark.parametrize("method", ["srp-phat", "music", "sbl", "direct-path"])
def test_untrained_methods_are_right_on_single_frames_in_free_space(method, tmp_path):
    site, place = Site(build_rig(paper_rig(True)), SIZE), np.array([2.0, 3.5, 2.0])
    test = frames_of(
        tmp_path, record(paper_rig(True), (syllables(0.3), place))[:, 1792:2816], place
    )
    errors = score(site.rig, method_answerer(site, method, test), test, whole_clips=False)
    assert np.median(errors["m"]) < 0.3
    assert np.median(errors["deg"]) < 3


@pytest.mark.parametrize("reverse", [False, True])
def test_the_real_mird_is_read_whichever_end_its_channels_start(reverse, tmp_path, speech_folder):
    write_mird(tmp_path, 0.61, reverse)
    folder = reproduce(speech_folder, tmp_path / "work", "--mird", tmp_path, "--only", "mird*srp*")
    errors = json.loads((folder / "errors/mird-0.61.frame.srp-phat.json").read_text())
    assert np.median(errors["test"]["deg"]) < 3
    assert "`mird` is the real database" in (folder / "results.md").read_text()


def test_an_incomplete_or_damaged_mird_is_refused(tmp_path, speech_folder):
    with pytest.raises(InputError, match=r"0\.610s\)_8-8-8-8-8-8-8_1m_270\.mat"):
        reproduce(speech_folder, tmp_path / "work", "--mird", tmp_path)
    write_mird(tmp_path, 0.61)
    mird.mird_files(tmp_path, 0.61)[3].write_text("cut short")
    with pytest.raises(InputError, match="no readable impulse_response"):
        mird.real_responses(tmp_path, 0.61)


def test_measured_sets_become_tests_with_their_labels(tmp_path, speech_folder):
    line = [[0, 0.03 * n, 0] for n in range(8)]
    square = [[0.03, 0, 0], [0, 0.03, 0], [-0.03, 0, 0], [0, -0.03, 0]]
    pairs = [[1, 1, 1], [1, 1.04, 1], [3, 1, 1], [3.04, 1, 1]]
    sets = {
        "polimi_ula32_rir": ("a", line, {"scene": "src4", "position": [1, 1, 0]}),
        "dietzen_ula5_speech": ("ula5", line[:5], {"azimuth_deg": 30}),
        "respeaker_usb4_speech": ("respeaker", square, {"sources": [{"azimuth_deg": 90}]}),
        "dechorate_12mic_rir": ("a", pairs, {"position": [2, 3, 1.4]}),
    }
    for name, (array, mics, label) in sets.items():
        (tmp_path / name).mkdir()
        noise = np.random.default_rng(0).uniform(-0.5, 0.5, (2100, len(mics)))
        soundfile.write(tmp_path / name / "one.flac", noise, 16_000)
        files = [{"file": "one.flac", "array": array, **label}]
        manifest = {"arrays": {array: mics}, "files": files, "room_m": [5, 4, 2.4]}
        (tmp_path / name / "manifest.json").write_text(json.dumps(manifest))
    speech = speech_corpus(speech_folder, "train")
    rooms = {room.name: room for room in measured_rooms(tmp_path, speech, 0)}
    rows = rooms["respeaker"].rows(4, np.random.default_rng(0))
    assert rows["audio"].shape == (2, 4, 1024)
    np.testing.assert_allclose(rows["place"], [[0, 1, 0]] * 2, atol=1e-6)
    assert [room.has_range for room in rooms.values()] == [False, False, False, True]
    assert len(rooms["dechorate"].site.rig.arrays) == 2
    shutil.rmtree(tmp_path / "dechorate_12mic_rir")
    with pytest.raises(InputError, match="Check --measured"):
        measured_rooms(tmp_path, speech, 0)
