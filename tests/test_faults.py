"""The daemon survives each fault, reports it, and is right again within two seconds of its end.

Times are those of capture, which the lines carry, so a slow machine does not change them.
"""

import fcntl
import json
import os
import resource
import signal
import socket
import time

import numpy as np
import pytest
from commands import command
from daemons import Daemon, eventually, looping_talker, shared_clock
from physics import LINE, angular_distance, at, save_rig

from hearwhere.edge.capture.live import live_blocks
from hearwhere.edge.rig.load import build_rig

RIG = {"array": [{**LINE, "device": "mic"}]}


def hears(azimuth_deg, after=0.0):
    def condition(line):
        heard = [source["azimuth_deg"] for source in line["sources"] if source["active"]]
        return line["time"] > after and any(angular_distance(a, azimuth_deg) < 4 for a in heard)

    return condition


def health(key):
    return lambda line: line["health"][key]


@pytest.fixture
def rig(plug_in, tmp_path):
    plug_in(looping_talker(RIG), extra=shared_clock())
    return save_rig(tmp_path, RIG)


def move_talker(tmp_path, azimuth_deg):
    """So that a track which is merely held cannot pass for recovery."""
    with (tmp_path / "mic.raw").open("r+b") as raw:
        raw.write((looping_talker(RIG, azimuth_deg).T * 32768).astype("<i2").tobytes())


def recovers(daemon, azimuth_deg):
    ended = time.time()
    line = daemon.until(hears(azimuth_deg, after=ended))
    assert line["time"] < ended + 2 and not line["health"]["lost_devices"]
    offsets = [line["time"] - line["t"] for line in daemon.lines]
    assert np.ptp(offsets) < 0.05 and np.diff([line["t"] for line in daemon.lines]).min() > 0
    return line


@pytest.mark.parametrize("fault", ["unplugged", "silent", "stuck"])
def test_a_device_that_goes_or_hangs_comes_back(cards, rig, tmp_path, fault):
    with Daemon("run", rig) as daemon:
        assert daemon.until(hears(35))["health"]["lost_devices"] == []
        cards.fault("mic", fault).touch()
        lost = daemon.until(health("lost_devices"))
        assert lost["health"]["lost_devices"] == ["mic"]
        move_talker(tmp_path, -40)
        assert not hears(35)(daemon.until(lambda line: line["t"] > lost["t"] + 1.5))
        cards.fault("mic", fault).unlink()
        recovers(daemon, -40)
        assert "mic is back" in daemon.stop()


def test_sigterm_ends_it_while_the_driver_is_stuck(cards, rig):
    with Daemon("run", rig) as daemon:
        daemon.until(hears(35))
        cards.fault("mic", "stuck").touch()
        daemon.until(health("lost_devices"))
        assert "mic sends no audio" in daemon.stop()


def test_a_device_that_is_absent_at_the_start_is_waited_for(cards, rig):
    cards.fault("mic", "unplugged").touch()
    done = command("edge-localize", "run", rig, "--duration", 0.2)
    assert done.returncode == 2 and "Cannot open mic: No such device" in done.stderr
    with Daemon("run", rig) as daemon:
        assert daemon.until(lambda line: line["t"] > 0.5)["health"]["lost_devices"] == ["mic"]
        cards.fault("mic", "unplugged").unlink()
        recovers(daemon, 35)


def test_an_overrun_is_counted(cards, rig, tmp_path):
    with Daemon("run", rig) as daemon:
        before = daemon.until(hears(35))["health"]["overruns"]
        cards.fault("mic", "overrun").touch()
        daemon.until(lambda line: line["health"]["overruns"] > before)
        move_talker(tmp_path, -40)
        assert recovers(daemon, -40)["health"]["dropped_s"] > 0
        assert "mic overran" in daemon.stop()


def test_a_starved_daemon_drops_audio_and_its_lag_stays_bounded(rig, tmp_path):
    with Daemon("run", rig) as daemon:
        daemon.until(hears(35))
        for _ in range(3):
            daemon.process.send_signal(signal.SIGSTOP)
            time.sleep(1.4)
            move_talker(tmp_path, -40)
            daemon.process.send_signal(signal.SIGCONT)
            time.sleep(0.03)
        assert recovers(daemon, -40)["health"]["dropped_s"] > 3
        # One line may be caught by each freeze.
        assert sum(line["health"]["lag_s"] > 1.3 for line in daemon.lines) <= 3
        assert "Dropped" in daemon.stop()


def test_two_boards_carry_on_without_the_third(cards, tmp_path):
    places = {"a": [0, -1, 0], "b": [0, 0, 0], "c": [0, 1.5, 0]}
    arrays = [{**LINE, "name": n, "device": n, "position": p} for n, p in places.items()]
    tables, clock = {"array": arrays, "area": {"x": [0, 5]}}, shared_clock()
    for name, audio in zip(places, looping_talker(tables).reshape(3, 4, -1), strict=True):
        cards.plug_in(audio, name, extra=clock)

    def placed_by(names):
        def condition(line):
            source = next(iter(line["sources"]), {})
            near = source.get("position") and np.linalg.norm(source["position"] - at(35)) < 0.15
            return near and source["active"] and "".join(source["bearings"]) == names

        return condition

    with Daemon("run", save_rig(tmp_path, tables)) as daemon:
        daemon.until(placed_by("abc"))
        cards.fault("a", "unplugged").touch()  # the one that sets the pace
        assert daemon.until(placed_by("bc"))["health"]["lost_devices"] == ["a"]
        cards.fault("a", "unplugged").unlink()
        ended = time.time()
        assert daemon.until(placed_by("abc"))["time"] < ended + 2


def test_drifting_devices_stay_aligned(cards):
    """Left alone, they would end 10 ms from the first, and 20 ms from each other."""
    epoch, drifts = time.monotonic(), {"a": 0, "b": 2000, "c": -2000}
    for name, ppm in drifts.items():
        seconds = np.arange(60 * 16000) / 16000 / (1 + ppm * 1e-6)  # each sample tells its time
        audio = np.tile(seconds / 64, (4, 1))
        cards.plug_in(audio, name, "S32_LE", extra=f"epoch {epoch:.6f}; ppm {ppm}")
    arrays = [{**LINE, "device": name, "position": [0, y, 0]} for y, name in enumerate(drifts)]
    source, skews = live_blocks(build_rig({"array": arrays})), []
    while len(skews) < 80:
        if all((block := next(source)).valid):
            ends = 64 * block.samples[::4, -1]
            skews.append([*(ends - ends[0]), block.ended - epoch - ends[0]])
    source.close()
    assert np.abs(skews[5:]).max() < 0.008


def fill_stdout(daemon, log):
    fcntl.fcntl(daemon.process.stdout, fcntl.F_SETPIPE_SZ, 4096)
    eventually(lambda: log.exists() and '"failing_outputs":["stdout"]' in log.read_text())


def test_a_stalled_reader_of_stdout_holds_nothing_up(rig, tmp_path):
    log = tmp_path / "log"
    with Daemon("run", rig, "--log", log, reading=False) as daemon:
        fill_stdout(daemon, log)
        daemon.start_reading()
        line = recovers(daemon, 35)
        daemon.until(lambda line: not line["health"]["failing_outputs"], within_s=2)
        assert "Cannot write to stdout" in daemon.stop()
    logged = [json.loads(text) for text in log.read_text().splitlines()]
    assert len(logged) > len(daemon.lines) and line in logged


def test_sigterm_ends_it_while_stdout_is_stalled(rig, tmp_path):
    log = tmp_path / "log"
    with Daemon("run", rig, "--log", log, reading=False) as daemon:
        fill_stdout(daemon, log)
        daemon.stop()


def test_lines_that_a_stalled_disk_costs_at_the_end_are_told_of(rig, tmp_path):
    os.mkfifo(log := tmp_path / "log")
    with os.fdopen(os.open(log, os.O_RDONLY | os.O_NONBLOCK)) as unread:
        fcntl.fcntl(unread, fcntl.F_SETPIPE_SZ, 4096)
        done = command("edge-localize", "run", rig, "--log", log, "--duration", 2)
    assert done.returncode == 0 and "its end is lost" in done.stderr


def test_a_full_disk_loses_only_what_does_not_fit(rig, tmp_path):
    log, take, room = tmp_path / "log", tmp_path / "take.wav", resource.RLIM_INFINITY
    with Daemon("record", rig, take, "--log", log) as daemon:
        daemon.until(hears(35))
        # A limit on file size makes the kernel take part of a write, as a full disk does.
        full = log.stat().st_size + 1000
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (full, room))
        daemon.until(lambda line: line["health"]["failing_outputs"] == ["log", "record"])
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (room, room))
        daemon.until(lambda line: not line["health"]["failing_outputs"], within_s=2)
        recovers(daemon, 35)
        assert "works again" in daemon.stop()
    logged = [json.loads(text) for text in log.read_text().splitlines()]
    assert len(logged) < len(daemon.lines) and logged[-1] == daemon.lines[-1]
    replay = command("edge-localize", "run", rig, "--input", take).stdout.splitlines()
    assert json.loads(replay[-1])["t"] == logged[-1]["t"] and hears(35)(json.loads(replay[-1]))


def test_after_kill_9_the_log_parses_a_restart_appends_and_the_audio_opens(rig, tmp_path):
    log, take = tmp_path / "log", tmp_path / "take.wav"
    with Daemon("record", rig, take, "--log", log) as daemon:
        last = daemon.until(lambda line: line["t"] > 1.5)
    kept = log.read_text()
    assert [json.loads(text) for text in kept.splitlines()][-1]["t"] > last["t"] - 1
    replay = command("edge-localize", "run", take.with_suffix(".rig.toml"), "--input", take)
    assert json.loads(replay.stdout.splitlines()[-1])["t"] > last["t"] - 1
    log.write_text(kept + '{"t":9.6,"sour\0\0\0')  # as a power cut leaves it
    command("edge-localize", "run", rig, "--duration", 0.1, "--log", log)
    added = log.read_text().removeprefix(kept).splitlines()
    assert [json.loads(text)["t"] for text in added] == [0.064, 0.128]


def test_systemd_hears_of_readiness_life_trouble_and_the_end(cards, rig, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(300)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "400000")
        messages = iter(lambda: systemd.recv(999).decode().splitlines(), None)
        with Daemon("run", rig, "--quiet") as daemon:
            assert next(messages) == ["READY=1", "WATCHDOG=1", "STATUS=Listening"]
            cards.fault("mic", "unplugged").touch()
            for _ in range(3):
                assert ["WATCHDOG=1", "STATUS=Listening; lost mic"] in messages
            daemon.stop()
            assert ["STOPPING=1"] in messages and daemon.lines == []
