"""The picture of a log shows what the log says."""

import tracemalloc
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from commands import command, refusal
from matplotlib.image import imread
from physics import LINE, save_rig
from sample_logs import STEP_S, as_text, clip, line, save_log, source

from hearwhere.edge.logs.dots import Dots
from hearwhere.edge.logs.plot import draw, plot_log
from hearwhere.edge.logs.reading import Entry, Excerpt
from hearwhere.edge.logs.sketch import Sketch

WALK = [line(n, source(4, 2.0 * n, [0.1 * n, 2.0, 1.5])) for n in range(1, 11)]


def panels(tmp_path, lines):
    figure = draw(Sketch.of(Excerpt(save_log(tmp_path, lines))), "log")
    return {axes.get_title(): axes for axes in figure.axes}


def points(axes):
    return [drawn.get_xydata() for drawn in axes.lines]


def test_a_log_with_a_torn_last_line_still_plots(tmp_path):
    (tmp_path / "walk.jsonl").write_text(as_text(WALK)[:-40])
    done = command("edge-localize", "plot", "walk.jsonl", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "") and "cut short" in done.stderr
    blue = (
        np.abs(imread(tmp_path / "walk.png")[:560, :, :3] - (0.12, 0.47, 0.71)).max(axis=2) < 0.02
    )
    assert blue[:, :600].any() and blue[:, 700:].any()
    assert "walk.png: exists" in refusal("plot", "walk.jsonl", cwd=tmp_path)


def test_paths_and_azimuths_are_where_the_log_puts_them(tmp_path):
    found = panels(tmp_path, WALK)
    steps = np.arange(1, 11)
    assert np.allclose(points(found["Paths"]), np.c_[0.1 * steps, np.full(10, 2)])
    assert np.allclose(points(found["Azimuth"]), np.c_[STEP_S * steps, 2 * steps])


def test_runs_lie_end_to_end_and_a_path_breaks_where_audio_was_dropped(tmp_path):
    found = panels(tmp_path, [*WALK, line(100, source(4, 0.0, [5, 5, 1])), *WALK])
    first, second = points(found["Azimuth"])
    assert first[-1, 0] == 6.4 and second[0, 0] == pytest.approx(6.464)
    assert np.isnan(points(found["Paths"])[0][:, 0]).tolist() == [False] * 10 + [True, False]
    legend = [text.get_text() for text in found["Paths"].figure.legends[0].texts]
    assert legend == ["run 1, source 4", "run 2, source 4"]


def test_positions_in_different_frames_never_share_a_plan(tmp_path):
    posed = line(11, source(4, 0.0, [9, 9, 1]), pose={"x": 7, "y": 8, "yaw_deg": 0})
    found = panels(tmp_path, [*WALK, posed])
    assert np.vstack(points(found["Paths, in the fixed frame"])).tolist() == [
        [7, 8],
        [7, 8],
        [9, 9],
    ]
    assert len(points(found["Paths, without poses"])[0]) == 10


def test_without_positions_there_is_no_plan_and_silence_is_said(tmp_path):
    found = panels(tmp_path, [line(1)])
    assert list(found) == ["Azimuth"]
    assert [text.get_text() for text in found["Azimuth"].texts] == ["Nothing was heard"]


def test_names_stay_text(tmp_path):
    array, file = r"$\frac{$ <b>&", r"$x^2$ \alpha.wav"
    rig = save_rig(tmp_path, {"array": [LINE | {"name": array}]})
    log = save_log(tmp_path, [clip(file, source()), clip("bell\a会")], "$_$.jsonl")
    with matplotlib.rc_context({"svg.fonttype": "none", "text.usetex": True}):
        picture = plot_log(Excerpt(log), tmp_path / "out.svg", rig, force=False)
    texts = set(ElementTree.parse(picture).getroot().itertext())
    assert {array, file, r"bell\x07会", "$_$.jsonl"} <= texts


def test_a_long_log_shows_time_heard_and_keeps_a_lone_clap():
    talker, steps = [source(1, 30.0)], 70_000
    clap = [source(2, -120.0)]
    entries = (
        Entry(1, n * STEP_S, {"t": 0, "sources": clap if n == 20_000 else talker}, b"")
        for n in range(steps)
    )
    (image,) = draw(Sketch.of(entries), "day").axes[0].images
    seconds, (start, end, low, _) = image.get_array(), image.get_extent()
    assert seconds.sum() == pytest.approx(steps * STEP_S)
    (column,) = np.flatnonzero(seconds[0].filled(0))
    assert low == -120 and start + (end - start) * column / seconds.shape[1] == pytest.approx(
        1280, abs=20
    )


def test_memory_does_not_grow_with_the_number_of_dots():
    dots, held = Dots(0.5), []
    tracemalloc.start()
    for n in range(180_000):
        dots.add(n, n % 7, 0, n)
        if n % 60_000 == 59_999:
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[0] + 200_000 and dots.density()[0].sum() == 180_000
