"""The view's server, over real sockets. tests/test_view_browser.py has the page."""

import base64
import gc
import json
import math
import re
import signal
import socket
import subprocess
import urllib.request
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from commands import installed, refusal
from physics import LINE, SQUARE, at, record, syllables
from view_stage import Stage

from hearwhere.edge.methods.registry import METHODS
from hearwhere.edge.outputs.hub import MAX_CLIENTS
from hearwhere.edge.outputs.view import server
from hearwhere.edge.outputs.view.visitor import Visitor

ONE_LINE = {"array": [LINE]}
SPEECH = record(ONE_LINE, (syllables(0.7), at(30)))


@pytest.fixture
def stage():
    with Stage(ONE_LINE, SPEECH) as stage:
        yield stage


def get(path="/", host="localhost:8642", *headers):
    return "\r\n".join([f"GET {path} HTTP/1.1", f"Host: {host}", *headers, "", ""]).encode()


def connect(stage, request=b""):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", stage.port))
    connection.sendall(request)
    connection.setblocking(False)
    return connection


def read(stage, connection, enough=lambda data: False):
    """What arrives while the view steps, until it hangs up or there is `enough`."""
    data = b""
    for _ in range(50_000):
        try:
            if not (more := connection.recv(65_536)) or enough(data := data + more):
                return data
        except BlockingIOError:
            stage.idle()
        except ConnectionResetError:
            return data
    raise AssertionError(f"It neither answered nor hung up: {data[:200]}")


def ask(stage, request):
    with connect(stage, request) as connection:
        head, _, body = read(stage, connection).partition(b"\r\n\r\n")
    return int(head.split()[1]), head.decode(), body


def events(data, name):
    return [json.loads(text) for text in re.findall(rb"event: %b\ndata: (.*)\n\n" % name, data)]


def watch(stage, blocks):
    """All that a browser is sent while `blocks` are heard."""
    with connect(stage, get("/feed")) as connection:
        data = read(stage, connection, lambda data: events(data, b"step"))
        for block in blocks:
            stage.hear(block)
            mark = b'{"t":%a,' % stage.step.t
            data += read(stage, connection, lambda new, m=mark: m in new and new.endswith(b"\n\n"))
    return data


def test_the_page_and_all_that_it_names_are_served_under_a_strict_policy(stage):
    status, head, page = ask(stage, get("/?from=bookmark"))
    assert status == 200 and "default-src 'none'" in head and "unsafe" not in head
    assert "frame-ancestors 'none'" in head and "Access-Control" not in head
    named = set(re.findall(r'(?:href|src)="([\w.]+)"', page.decode()))
    folder = Path(server.__file__).with_name("page")
    assert named == {file.name for file in folder.iterdir()} - {"index.html"}
    for name in named:
        assert ask(stage, get(f"/{name}"))[::2] == (200, (folder / name).read_bytes())


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]:8642"])
def test_any_port_of_a_tunnel_will_do(stage, host):
    assert ask(stage, get("/", host, f"Origin: http://{host}"))[0] == 200


def test_a_link_from_another_site_and_long_cookies_open_the_page(stage):
    headers = "Sec-Fetch-Site: cross-site", "Cookie: " + "a=b; " * 3000
    assert ask(stage, get("/", "localhost", *headers))[0] == 200


REFUSED = {
    "another name": (403, get("/feed", "robot.example:8642")),
    "a name that starts alike": (403, get("/feed", "localhost.example")),
    "a name that ends alike": (403, get("/feed", "notlocalhost")),
    "a user before the name": (403, get("/feed", "localhost:1@robot.example")),
    "no name": (403, b"GET /feed HTTP/1.0\r\n\r\n"),
    "two names": (400, get("/feed", "robot.example", "Host: localhost")),
    "another origin": (403, get("/feed", "localhost", "Origin: http://robot.example")),
    "another port's page": (403, get("/feed", "localhost:1", "Origin: http://localhost:2")),
    "an opaque origin": (403, get("/feed", "localhost", "Origin: null")),
    "an embedding page": (403, get("/feed", "localhost", "Sec-Fetch-Site: same-site")),
    "a post": (405, get("/feed").replace(b"GET", b"POST")),
    "a file above": (404, get("/../server.py")),
    "an escaped path": (404, get("/%2e%2e/%2e%2e/%2e%2e/demo/recording.flac")),
    "a long target": (431, get("/" + "a" * 40_000)),
    "many headers": (431, get("/", "localhost", *["a: b"] * 2000)),
    "padding": (400, get("/", "localhost", "a:" + " " * 15_000 + "\0")),
    "TLS": (400, b"\x16\x03\x01\x02\x00\x01\x00"),
    "words": (400, b"hello there\r\n\r\n"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_request_is_refused_with_a_remedy_and_harms_nothing(stage, case):
    status, _, body = ask(stage, REFUSED[case][1])
    assert status == REFUSED[case][0] and len(body.splitlines()) == 1
    assert ask(stage, get())[0] == 200


def test_refusals_are_freed_without_the_garbage_collector(stage):
    gc.collect()
    gc.disable()
    try:
        for _, request in REFUSED.values():
            ask(stage, request)
        assert not [found for found in gc.get_objects(0) if type(found) is Visitor]
    finally:
        gc.enable()


def test_mangled_requests_get_an_answer_or_are_dropped(stage):
    rng = np.random.default_rng(0)
    for _ in range(150):
        request = np.frombuffer(get("/view.css", "localhost", "Content-Length: 0"), np.uint8).copy()
        request[rng.integers(len(request), size=3)] = rng.integers(256, size=3)
        with connect(stage, request.tobytes() + b"\r\n\r\n") as connection:
            assert re.match(rb"HTTP/1.1 (200|40[0345]) ", read(stage, connection))


def test_a_request_may_come_in_pieces_but_not_for_ever(stage):
    with connect(stage) as slow, connect(stage) as endless, connect(stage) as idle:
        for byte in get():
            slow.send(bytes([byte]))
            endless.send(b"a")
            stage.idle()
        assert read(stage, slow).startswith(b"HTTP/1.1 200")
        assert read(stage, endless) == read(stage, idle) == b""


def test_idle_connections_make_way_for_a_browser(stage):
    idle = []
    for _ in range(MAX_CLIENTS + 10):
        idle.append(connect(stage))
        stage.idle()
    assert ask(stage, get())[0] == 200
    for connection in idle:
        connection.close()


def test_stalled_browsers_are_dropped_and_the_others_miss_nothing(stage):
    watchers = [connect(stage, get("/feed")) for _ in range(50)]
    for reader in watchers[:25]:
        read(stage, reader, lambda data: events(data, b"step"))
    for _ in range(3 * server.PATIENCE_STEPS):
        stage.step.t += 1
        stage.idle()
        mark = b'{"t":%a,' % stage.step.t
        for reader in watchers[:25]:
            assert mark in read(stage, reader, lambda data, mark=mark: mark in data)
    for stalled in watchers[25:]:
        assert len(read(stage, stalled)) < 150_000
    for connection in watchers:
        connection.close()


def test_without_a_browser_nothing_is_prepared(stage, monkeypatch):
    prepared = []
    for name in ("layout_event", "step_event"):
        monkeypatch.setattr(server, name, lambda *_, name=name: prepared.append(name) or b"\n\n")
    for block in stage.blocks:
        stage.hear(block)
    assert not prepared
    with connect(stage, get("/feed")) as connection:
        read(stage, connection, lambda data: data.endswith(b"\n\n"))
    assert set(prepared) == {"layout_event", "step_event"}


def test_it_listens_on_loopback_only(stage):
    rows = [row.split() for row in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{stage.port:04X}")]
    assert listening == [f"0100007F:{stage.port:04X}"]


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"sslide", "phase-cnn"}))
def test_every_methods_scores_peak_towards_the_talker(method):
    with Stage(ONE_LINE, SPEECH, method) as stage:
        data = watch(stage, stage.blocks)
    ((grid,),) = [layout["grids"] for layout in events(data, b"layout")]
    total = sum(
        step["chance"] * np.frombuffer(base64.b64decode(scores), np.uint8)
        for step in events(data, b"step")
        for _, scores in step["scores"]
    )
    along = grid["corner"][0] + grid["spacing"] * grid["cells"][np.argmax(total)]
    assert along == pytest.approx(at(30, 1) @ grid["axes"][0], abs=0.05)


def test_levels_ignore_an_offset_and_a_lost_device_has_none():
    tables = {"array": [LINE | {"device": "a"}, SQUARE | {"device": "b", "position": [1, 0, 0]}]}
    tone = 2**0.5 * np.sin(2 * np.pi * np.arange(3072) / 16)
    with Stage(tables, 0.3 + 10 ** (-np.arange(1, 9)[:, None] / 2) * tone) as stage:
        data = watch(stage, [stage.blocks[0], replace(stage.blocks[1], valid=(True, False))])
    steps = events(data, b"step")
    assert steps[0]["levels_db"] == [-10, -20, -30, -40, -50, -60, -70, -80]
    assert steps[-1]["levels_db"] == [-10, -20, -30, -40, None, None, None, None]


def test_a_failed_microphone_brings_a_new_layout_before_its_scores():
    tables = {"array": [{"mics": [[0, -0.04, 0], [0, 0, 0], [0, 0.04, 0], [0.04, 0, 0]]}]}
    audio = record(tables, (syllables(1), at(30)))
    audio[3] = 0
    with Stage(tables, audio) as stage:
        parts = watch(stage, stage.blocks).split(b"event: layout")[1:]
    grids = [events(b"event: layout" + part, b"layout")[0]["grids"][0] for part in parts]
    assert [grid["kind"] for grid in grids] == ["flat", "line"]
    scores = [scores for step in events(parts[1], b"step") for _, scores in step["scores"]]
    assert {len(base64.b64decode(text)) for text in scores} == {len(grids[1]["cells"])}


def test_the_demo_loops_with_its_truth_until_interrupted(tmp_path):
    words = [installed("edge-localize"), "demo", "--view", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as demo:
        try:
            url = re.search(r"http://\S+", demo.stderr.readline())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(url + "feed", timeout=120) as feed:
                data = (json.loads(line[5:]) for line in feed if line.startswith(b"data:"))
                assert next(data)["truth"] == [[1.9, 3.3], [4.7, 1.6]]
                late = (step["line"] for step in data if step["line"]["t"] > 5.5)  # it lasts 4.9 s
                heard = (
                    s for line in late for s in line["sources"] if s["active"] and s["position"]
                )
                assert any(
                    math.dist(s["position"][:2], (1.9, 3.3)) < 0.3 for s in islice(heard, 99)
                )
            port = url.split(":")[2].strip("/")
            assert "Choose another" in refusal("demo", "--view", port)
            demo.send_signal(signal.SIGINT)
            assert demo.wait(60) == 0 and not list(tmp_path.iterdir())
        finally:
            demo.kill()
