"""The view's page in real Chromium, judged by its pixels and its words."""

import base64
import io
import math
import re
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from matplotlib.image import imread
from physics import LINE, SQUARE, angular_distance, at, record, syllables
from playwright.sync_api import expect, sync_playwright
from view_stage import Stage

from hearwhere.train.evaluation.paper_room import paper_rig

FIRST_SOURCE, MICROPHONE = (255, 178, 36), (232, 237, 245)
ROOM = {
    "array": [
        LINE | {"name": "west", "position": [0.05, 2, 1.5]},
        LINE | {"name": "south", "position": [3, 0.05, 1.5], "yaw_deg": 90},
    ],
    "area": {"x": [0, 6], "y": [0, 4]},
}
CEILING = {
    "array": [
        SQUARE | {"position": [n % 4 * 2, n // 4 * 4, 2.8], "roll_deg": 180} for n in range(8)
    ]
}
SOLID = {"array": [{"mics": (0.08 * np.array([[0, 0, 0], *np.eye(3)])).tolist()}]}

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def show(browser):
    """Opens the page on a rig, and lets the rig hear a talker at `place`."""
    with ExitStack() as stack:
        errors, urls = [], []

        def show(
            tables, place, method="direct-path", poses=(), dead=(), size=(800, 560), density=1
        ):
            audio = record(tables, (syllables(1.024), np.array(place)))
            audio[list(dead)] = 0
            stage = stack.enter_context(Stage(tables, audio, method, poses))
            stage.keep_idling()
            viewport = {"width": size[0], "height": size[1]}
            page = browser.new_page(viewport=viewport, device_scale_factor=density)
            stack.callback(page.close)
            page.set_default_timeout(120_000)
            page.on("pageerror", errors.append)
            page.on("console", lambda note: "net::" in note.text or errors.append(note.text))
            page.on(
                "request", lambda asked: urls.append(asked.url.startswith((stage.url, "data:")))
            )
            page.goto(stage.url)
            page.wait_for_selector("canvas[data-t]")
            for block in stage.blocks:
                stage.hear(block)
            return stage, page

        yield show
        assert not errors and urls and all(urls)


def plan(stage, page):
    """The plot's pixels (n, rgb) once all is drawn, and each one's place (n, xy) in metres."""
    stage.step.t += 0.001
    page.wait_for_selector(f"canvas[data-t='{stage.step.t}']")
    picture, plot, origin, unit = page.evaluate(
        """async () => {
            const { camera } = await import("./main.js");
            const corners = [[0, 0], [1, 1]].map((place) => camera.toScreen(place));
            return [camera.canvas.toDataURL(), camera.plot, ...corners];
        }"""
    )
    scale = unit[0] - origin[0]
    assert scale > 0 and origin[1] - unit[1] == pytest.approx(scale)  # x right, y up, alike
    pixels = imread(io.BytesIO(base64.b64decode(picture.partition(",")[2])))
    pixels = pixels[..., :3] * pixels[..., 3:]
    # Without the axes and the scale bar.
    rows, columns = np.mgrid[plot["top"] + 30 : plot["bottom"], plot["left"] : plot["right"]]
    places = np.stack([columns + 0.5 - origin[0], origin[1] - rows - 0.5], axis=-1) / scale
    return 255 * pixels[rows, columns].reshape(-1, 3), places.reshape(-1, 2)


def inked(stage, page, colour):
    pixels, places = plan(stage, page)
    return places[np.abs(pixels - colour).max(axis=1) < 20]


def map_blue(pixels):
    return pixels[:, 2] * (pixels[:, 0] < 0.55 * pixels[:, 2])


def brightest(stage, page):
    """The likeliest places, with the sources' marks taken off the map."""
    stage.step.sources = []
    pixels, places = plan(stage, page)
    blue = map_blue(pixels)
    assert blue.max() > 100
    return places[blue > 0.96 * blue.max()]


def distance(places, place):
    return np.linalg.norm(places - place[:2], axis=1)


def azimuths(places):
    return np.degrees(np.arctan2(places[:, 1], places[:, 0]))


@pytest.mark.parametrize(
    ("tables", "method"),
    [(ROOM, "direct-path"), (CEILING, "direct-path"), (paper_rig(True), "sslide")],
    ids=["walls", "32 microphones", "sslide"],
)
def test_the_source_the_map_and_the_microphones_are_where_they_really_are(show, tables, method):
    place = (4.5, 3.0, 2.0 if method == "sslide" else 1.5)
    stage, page = show(tables, place, method)
    marks = inked(stage, page, FIRST_SOURCE)
    assert distance(marks, place).min() < 0.1
    for array in stage.rig.arrays:  # each one's bearing
        assert distance(marks, (array.centre + place) / 2).min() < 0.2
    said = re.findall(r"[\d.]+", page.locator(".where").first.inner_text())
    reported = stage.step.sources[0].position[:2]
    assert math.dist(map(float, said), reported) < 0.01 and math.dist(reported, place[:2]) < 0.3
    white = inked(stage, page, MICROPHONE)
    assert max(distance(white, mic).min() for mic in stage.rig.mics) < 0.1
    expect(page.locator(".meter")).to_have_count(len(stage.rig.mics))
    assert distance(brightest(stage, page), place).mean() < 0.3


def test_a_line_shows_both_sides_and_holds_a_source_through_a_pause(show):
    stage, page = show({"array": [LINE]}, at(40))
    marks = inked(stage, page, FIRST_SOURCE)
    sides = azimuths(marks[distance(marks, (0, 0)) > 1])
    assert (
        np.sum(angular_distance(sides, 40) < 2) > 50
        and np.sum(angular_distance(sides, 140) < 4) > 10
    )
    expect(page.locator("#sources li")).to_contain_text(re.compile(r"(39|40|41)°.*speaker.*mirror"))
    expect(page.locator("#key-mirror")).to_be_visible()
    stage.fall_silent(1.0)
    expect(page.locator("#sources li")).to_contain_text("held")
    stage.fall_silent(9.0)
    expect(page.get_by_text("Nothing is heard")).to_be_visible()
    assert map_blue(plan(stage, page)[0]).max() < 100  # it has faded


def test_a_track_has_its_trail_and_its_95_percent_ellipse(show):
    stage, page = show(ROOM, (1, 3, 1.5))
    (source,) = stage.step.sources
    source.covariance = [[0.085, 0.075], [0.075, 0.085]]  # 0.4 m along x = y, and 0.1 m across
    source.position, source.bearings = [4, 3, 1.5], {}
    plan(stage, page)
    source.position = [4, 1.5, 1.5]
    pixels, places = plan(stage, page)
    marks = places[pixels[:, 0] > pixels[:, 2] + 100]
    tips = np.array([at(225, 2.448 * 0.4), at(-45, 2.448 * 0.1)]) + source.position
    for place in (2.5, 3), (4, 2.5), *tips:
        assert distance(marks, place).min() < 0.05
    assert distance(marks, at(-45, 2.448 * 0.4) + source.position).min() > 0.5


def test_a_backlog_is_skipped_by_connecting_anew(show):
    stage, page = show(ROOM, (2, 3, 1.5))
    stage.step.time = 1000.0
    plan(stage, page)
    with page.expect_request("**/feed"):
        stage.step.time = 990.0
    plan(stage, page)


@pytest.mark.parametrize("tables", [{"array": [SQUARE]}, SOLID], ids=["flat", "solid"])
def test_one_boards_map_points_at_the_talker(show, tables):
    stage, page = show(tables, at(-120, 2, 0.5))
    assert np.median(angular_distance(azimuths(brightest(stage, page)), -120)) < 4
    assert not page.locator("#key-mirror").is_visible()


def test_with_poses_everything_is_in_the_fixed_frame(show):
    arrays = [SQUARE | {"position": [0, y, 0.5]} for y in (-0.1, 0.1)]
    stage, page = show({"array": arrays}, at(20, 1.5, 1.45), poses=[(0, 50, -20, 90)])
    place = at(110, 1.5) + np.array([50, -20, 0])
    expect(page.locator("#frame")).to_contain_text("fixed frame")
    expect(page.locator("#facts")).to_contain_text("x 50.00, y \N{MINUS SIGN}20.00 m, yaw 90°")
    marks = inked(stage, page, FIRST_SOURCE)
    assert distance(marks, place).min() < 0.1
    assert np.median(angular_distance(azimuths(marks - (50, -20)), 110)) < 10
    assert np.median(angular_distance(azimuths(brightest(stage, page) - (50, -20)), 110)) < 5
    for _ in range(4):
        page.get_by_label("Zoom in").click()
    white = inked(stage, page, MICROPHONE)
    assert max(distance(white, (50 - y, x - 20)).min() for x, y, _ in stage.rig.mics) < 0.003


def test_on_a_phone_names_stay_text_faults_are_named_and_the_plan_is_sharp(show):
    names = ["<img src=x onerror=alert(1)>" + "W" * 30, "constructor"]
    tables = ROOM | {"array": [a | {"name": n} for a, n in zip(ROOM["array"], names, strict=True)]}
    stage, page = show(tables, (2, 3, 1.5), dead=[1], size=(340, 640), density=2)
    expect(page.locator(".name")).to_have_text(names)
    expect(page.locator("#troubles li")).to_have_text(
        [re.compile(f"1 of .{re.escape(names[0])}. is dead")]
    )
    assert page.locator("img").count() == 0 and page.locator(".meter.faulty").count() == 1
    stage.step.health.lost_devices = ("hw:CARD=<b>",)
    expect(page.locator("#troubles")).to_contain_text("hw:CARD=<b> gives no audio")
    stage.step.health.stale_poses = True
    expect(page.locator("#troubles")).to_contain_text("Poses have stopped")
    stage.step.health.dropped_s = 0.5
    expect(page.locator("#troubles")).to_contain_text("audio was dropped")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    width, shown = page.locator("canvas").evaluate("canvas => [canvas.width, canvas.clientWidth]")
    assert width == 2 * shown > 600


def test_a_lost_connection_is_said_plainly_and_comes_back_with_another_rig(show):
    stage, page = show(ROOM, (2, 3, 1.5))
    with stage.lock:  # as when a tunnel hangs, with no error
        expect(page.get_by_role("alert")).to_contain_text("The connection is lost")
    expect(page.locator("#link")).to_have_text("Live")
    stage.close()
    expect(page.get_by_role("alert")).to_be_visible()
    with Stage({"array": [LINE | {"name": "new"}]}, np.zeros((4, 1024)), port=stage.port) as other:
        other.keep_idling()
        expect(page.locator(".name")).to_have_text(["new"])
        expect(page.get_by_role("alert")).to_be_hidden()
