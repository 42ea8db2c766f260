"""ODAS's streams, as a consumer that listens gets them."""

import json
import math
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from commands import lines
from daemons import eventually
from physics import SQUARE, at, record, save_audio, save_rig, syllables

from hearwhere.edge.capture.block import Block
from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.fusion.sources import Source
from hearwhere.edge.localizer import Health, Step
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.odas import Tracked, links
from hearwhere.edge.outputs.odas.links import Consumer, LiveLink, ReplayLink
from hearwhere.edge.rig.load import build_rig

RIG = build_rig({"array": [SQUARE]})
NUMBER = r"-?[01]\.\d{3}"
VECTOR = f'"x": {NUMBER}, "y": {NUMBER}, "z": {NUMBER}'
TRACKED = rf'"id": (0, "tag": ""|[1-9]\d*, "tag": "dynamic"), {VECTOR}, "activity": {NUMBER}'
POTENTIAL = f'{VECTOR}, "E": {NUMBER}'
TALKER = Source(1, True, 0.9, 30.0, 1.0, None, None, None, None, {}, 0.9, -30.0, 0.0)


def frames(data, row=TRACKED):
    """Each frame's rows. Every byte must be in ODAS's layout, and the count must not skip."""
    row = rf" {{8}}\{{ {row} \}}"
    layout = (
        rf'\{{\n {{4}}"timeStamp": \d+,\n {{4}}"src": \[\n({row},\n){{3}}{row}\n {{4}}\]\n\}}\n'
    )
    found = [match[0] for match in re.finditer(layout, data.decode())]
    assert "".join(found) == data.decode()
    parsed = list(map(json.loads, found))
    assert [frame["timeStamp"] for frame in parsed] == list(range(1, len(parsed) + 1))
    return [frame["src"] for frame in parsed]


def angles_deg(row):
    """Azimuth and elevation."""
    x, y, z = (row[key] for key in "xyz")
    assert math.hypot(x, y, z) == pytest.approx(1, abs=0.002)
    return np.degrees([math.atan2(y, x), math.asin(z)])


def step(number, *sources):
    block = Block.unbroken(np.zeros((4, 1024)), 1)
    made = Step(number * 0.064, None, list(sources), {}, Health(), None)
    made.evidence = SimpleNamespace(block=block)
    return made


class Listener:
    """Holds a port of ours, on which nothing listens until `listen`."""

    def __init__(self):
        self.server = socket.socket()
        self.server.bind(("127.0.0.1", 0))
        self.server.settimeout(300)
        self.port = self.server.getsockname()[1]
        self.consumer = Consumer("127.0.0.1", self.port)

    def listen(self):
        self.server.listen()
        return self

    def everything(self):
        with self.server.accept()[0] as connection, connection.makefile("rb") as file:
            return file.read()


@pytest.fixture
def listener():
    with (listener := Listener()).server:
        yield listener


def replayed(listener, steps):
    output = Tracked(str(listener.listen().port), Context(RIG, False, None))
    with ThreadPoolExecutor() as pool:
        data = pool.submit(listener.everything)
        for each in steps:
            output.write(each, b"")
        output.close()
        return frames(data.result())


def test_both_streams_point_at_the_talker_in_the_rigs_axes_at_125_frames_a_second(tmp_path):
    tables, place = {"array": [SQUARE]}, at(-130, 2, z=1.2)
    rig, audio = (
        save_rig(tmp_path, tables),
        save_audio(tmp_path, record(tables, (syllables(2), place))),
    )
    (poses := tmp_path / "poses.csv").write_text("t,x,y,yaw_deg\n0,1,2,90\n2,1,2,90\n")
    words = "run", rig, "--input", audio, "--poses", poses
    first, second = Listener().listen(), Listener().listen()
    with first.server, second.server, ThreadPoolExecutor() as pool:
        data = pool.submit(first.everything), pool.submit(second.everything)
        ports = "--odas-tracked", first.port, "--odas-potential", f"localhost:{second.port}"
        assert lines(*words, *ports) == lines(*words)
        tracked, potential = frames(data[0].result()), frames(data[1].result(), POTENTIAL)
    assert len(tracked) == len(potential) == 250
    assert [row["id"] for row in tracked[0] + tracked[-1]] == [0, 0, 0, 0, 1, 0, 0, 0]
    strong = [angles_deg(rows[0]) for rows in potential if rows[0]["E"] > 0.5]
    assert len(strong) > 50 and tracked[-1][0]["activity"] > 0.9
    for found in (angles_deg(tracked[-1][0]), np.median(strong, axis=0)):
        assert (abs(found - (-130, 31)) < (3, 12)).all()


def test_a_track_keeps_its_row_and_is_hidden_after_two_seconds_of_silence(listener):
    other, held = replace(TALKER, id=2), replace(TALKER, active=False)
    steps = [
        step(1, TALKER),
        *(step(n, other, held) for n in range(2, 30)),
        step(30, TALKER, other),
    ]
    rows = [
        [(row["id"], row["activity"]) for row in rows[:2]]
        for rows in replayed(listener, steps)[::8]
    ]
    assert rows[1] == rows[23] == [(1, 0), (2, 0.9)]
    assert rows[24] == [(0, 0), (2, 0.9)] and rows[29] == [(1, 0.9), (2, 0.9)]


def test_a_replay_keeps_time_through_dropped_audio(listener):
    found = replayed(listener, [step(1, TALKER), step(200, TALKER)])
    assert [rows[0]["id"] for rows in found] == [1] * 8 + [0] * 198 * 8 + [1] * 8


def test_a_replay_waits_for_its_consumer_and_fails_rather_than_lose_frames(listener, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(HearwhereError, match="start the consumer"):
        patch.setattr(links, "_REPLAY_PATIENCE_S", 0)
        ReplayLink(listener.consumer)
    threading.Timer(0.1, listener.listen).start()
    link = ReplayLink(listener.consumer)
    listener.server.accept()[0].close()
    with pytest.raises(HearwhereError, match="left before the replay ended"):
        link.send(b"", 1_000_000)
    link.close()


def test_live_it_connects_when_it_can_and_again_after_the_consumer_leaves(listener):
    output = Tracked(str(listener.port), Context(RIG, True, None))

    def failing():
        output.write(step(1000, TALKER), b"")
        return output.failing

    assert failing()
    listener.listen()
    eventually(lambda: not failing())
    listener.server.accept()[0].close()
    eventually(failing)
    eventually(lambda: not output.failing)
    failing()
    output.close()
    assert len(frames(listener.everything())) in (8, 16)


@pytest.mark.parametrize("then", ["wakes", "dies", "outlives us"])
def test_a_stalled_consumer_loses_whole_frames_and_holds_nothing_up(listener, then):
    listener.server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    output = Tracked(str(listener.listen().port), Context(RIG, True, None))
    eventually(lambda: not output.failing)
    for number in range(1, 2000):
        output.write(step(number, TALKER), b"")
    assert output.failing

    def recovered():
        output.write(step(2000, replace(TALKER, id=2)), b"")
        return not output.failing

    if then == "dies":
        listener.server.accept()[0].close()
    with ThreadPoolExecutor() as pool:
        if then == "outlives us":
            output.close()
        data = pool.submit(listener.everything)
        try:
            if then != "outlives us":
                eventually(recovered)
                eventually(recovered)  # the first may have been the connection, with no frame
        finally:
            output.close()
        found = frames(data.result())
    assert len(found) < 200 and found[-1][0]["id"] == (1 if then == "outlives us" else 2)


def test_a_name_lookup_that_hangs_holds_nothing_up(monkeypatch):
    asked, answer = threading.Event(), threading.Event()

    def lookup(*arguments):
        asked.set()
        answer.wait()
        raise socket.gaierror(socket.EAI_AGAIN, "No answer")

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    link = LiveLink(Consumer("localhost", 1))
    assert asked.wait(60)
    link.send(b"", 8)
    link.close()
    assert link.failing
    answer.set()


def test_addresses():
    parsed = [Consumer.parse(text, "") for text in ("9000", "laptop:9001", "[::1]:9002")]
    assert parsed == [Consumer("127.0.0.1", 9000), Consumer("laptop", 9001), Consumer("::1", 9002)]
    for bad in ("", "0", "65536", "laptop", "laptop:", "a..b:1", "tcp://laptop:9000"):
        with pytest.raises(InputError, match="as in 9000"):
            Consumer.parse(bad, "--odas-tracked")


def test_the_docs_frame_is_what_is_sent(listener):
    page = (Path(__file__).parent.parent / "docs/odas.md").read_text()
    example = re.search(r"```json\n(.*?)```", page, re.DOTALL)[1]
    assert frames(example.encode()) == replayed(listener, [step(1, TALKER)])[:1]
