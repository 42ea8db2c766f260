"""What the live view costs the daemon, and how soon Chromium shows a source."""

import json
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np
import soundfile
import timing
from playwright.sync_api import Browser, Page, sync_playwright
from scenes import Scene

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.conventions import RATE_HZ, STEP_S, Floats
from hearwhere.edge.daemon.loop import Job, serve
from hearwhere.edge.demo.replay import FOLDER
from hearwhere.edge.localizer import Step
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.view.server import View
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.evaluation.paper_room import SIZE, paper_rig
from hearwhere.train.evaluation.suite import Tables
from hearwhere.train.scenes.arrays import ring
from hearwhere.train.scenes.room import Room
from hearwhere.train.scenes.sounds import with_sensor_noise

_CEILING = [[1 + 2 * (n % 4), 1 + 3 * (n // 4), 3] for n in range(8)]
_RIGS: dict[str, Tables] = {
    "one line of 4": {"array": [{"ula": {"count": 4, "spacing": 0.026}, "position": [2, 2, 1.5]}]},
    "3 lines on walls": paper_rig(one_clock=True),
    # Boards this wide have the finest grids, and so the most to send.
    "8 boards, 32 microphones": {
        "array": [
            {"mics": ring(4, 0.08).tolist(), "position": p, "roll_deg": 180} for p in _CEILING
        ]
    },
}
_TALKER = np.array([4.6, 2.9, 1.7])
_ROUND_S, _BURSTS, _LEAD_S = 3.0, 20, 4.0
_BURST_S, _PERIOD_S = 0.4, 1.51  # the period is no whole number of steps
_TIMED_STEPS = 100
_FEED = b"GET /feed HTTP/1.1\r\nHost: localhost\r\n\r\n"
_JUNK = b"GET / HTTP/1.1\r\n" + (b"a: " + b"b " * 60 + b"\r\n") * 60 + b"\0\r\n\r\n"

# A frame that was drawn is on screen by the time that the next one starts.
_STOPWATCH = """async () => {
    const { scene, camera } = await import("./main.js");
    window.shown = [];
    new MutationObserver(() => {
        const { t, time, sources } = scene.line;
        const active = sources.some((source) => source.active);
        requestAnimationFrame(() => shown.push([t, time, Date.now() / 1000, +active]));
    }).observe(camera.canvas, { attributeFilter: ["data-t"] });
}"""


@click.command(help=__doc__)
@click.option("--chromium", default="/usr/bin/chromium", show_default=True)
@timing.rounds_option
def main(chromium: str, rounds: int) -> None:
    voice = soundfile.read(FOLDER / "recording.flac")[0][round(0.4 * RATE_HZ) :, 0]
    syllable = voice[np.argmax(np.abs(voice) > 0.3 * np.abs(voice).max()) :]
    burst = np.zeros(round(_PERIOD_S * RATE_HZ))
    burst[: round(_BURST_S * RATE_HZ)] = syllable[: round(_BURST_S * RATE_HZ)]
    bursts = np.concatenate([np.zeros(round(_LEAD_S * RATE_HZ)), np.tile(burst, _BURSTS)])
    costs, delays = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for name, tables in _RIGS.items():
            talk = _heard(tables, voice)
            costs.append({"rig": name} | _own_costs(browser, talk) | _costs(browser, talk, rounds))
            delays.append({"rig": name} | _delays(browser, _heard(tables, bursts)))
    timing.print_table(f"The daemon's CPU, % of a core: median (range) of {rounds} rounds", costs)
    timing.print_table("Milliseconds until on screen: median (range)", delays)


def _heard(tables: Tables, sound: Floats) -> Scene:
    audio = Room(SIZE, 0.3, 343.0).hear(sound, _TALKER, build_rig(tables).mics)
    audio = with_sensor_noise(np.random.default_rng(0), audio, 35)
    return Scene(tables, 0.5 * audio / np.abs(audio).max())


@contextmanager
def _daemons(scene: Scene, seconds: float, views: list[bool]) -> Iterator[list[tuple[int, int]]]:
    """The process id and the view's port of daemons that replay side by side."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        files = scene.save_rig(folder / "rig.toml"), scene.save_audio(folder / "a.wav", seconds)
        started = []
        for view in views:
            words = [*timing.replay_command(*files), "--real-time", "--quiet", *["--view=0"] * view]
            daemon = stack.enter_context(subprocess.Popen(words, stderr=subprocess.PIPE, text=True))
            stack.callback(daemon.terminate)
            ports = (re.search(r"http://.*:(\d+)/", line) for line in daemon.stderr or ())
            started.append((daemon.pid, int(next(filter(None, ports))[1]) if view else 0))
        yield started


def _cpu_s(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def _costs(browser: Browser, scene: Scene, rounds: int) -> dict[str, str]:
    with _daemons(scene, 60 + 2 * rounds * _ROUND_S, [False, True]) as daemons:
        with browser.new_page() as page:
            page.goto(f"http://127.0.0.1:{daemons[1][1]}/")
            page.wait_for_selector("#sources li")
            readings = []
            for _ in range(rounds + 1):
                time.sleep(_ROUND_S)
                readings.append([time.monotonic(), *(_cpu_s(pid) for pid, _ in daemons)])
        wall, off, watched = np.diff(readings, axis=0).T
        start, before = time.monotonic(), np.array([_cpu_s(pid) for pid, _ in daemons])
        lags = _crowd(daemons[1][1], rounds * _ROUND_S)
        used = ([_cpu_s(pid) for pid, _ in daemons] - before) / (time.monotonic() - start)
    return {
        "view off": timing.spread(100 * off / wall, ".2f"),
        "added, one browser": timing.spread(100 * (watched - off) / wall, ".2f"),
        "added, crowd": f"{100 * (used[1] - used[0]):.1f}",
        "lag in the crowd, ms": timing.spread(1000 * np.array(lags), ".0f"),
    }


class _TimedView(View):
    """Sends a page to the view halfway through, and times each call."""

    def __init__(self, context: Context, page: Page, spent_s: list[float]) -> None:
        super().__init__("0", context)
        self._page, self._spent_s = page, spent_s

    def write(self, step: Step, line: bytes) -> None:
        if len(self._spent_s) == _TIMED_STEPS:  # `goto` would wait for this very loop
            url = f"http://127.0.0.1:{self.port}/"
            self._page.evaluate("url => { setTimeout(() => (location = url), 100) }", url)
        start = time.thread_time()
        super().write(step, line)
        self._spent_s.append(time.thread_time() - start)


def _own_costs(browser: Browser, scene: Scene) -> dict[str, str]:
    """Finer than the difference between two daemons, but blind to what the view does to caches."""
    rig, spent_s = scene.rig, list[float]()
    blocks = islice(cycle(array_blocks(scene.audio, rig)[:-1]), 3 * _TIMED_STEPS)
    job = Job(real_time=True, quiet=True, outputs={"view": "0"})
    with browser.new_page() as page:
        method = load_method(DEFAULT_METHOD, rig, Options(backend="onnxruntime"))
        serve(rig, method, job, blocks, lambda _, __, context: _TimedView(context, page, spent_s))
        for number in (signal.SIGINT, signal.SIGTERM):  # `serve` keeps them for itself
            signal.signal(number, signal.default_int_handler)
        page.wait_for_selector("#sources li")
    unwatched, _, watched = 100 * np.reshape(spent_s, (3, -1)).mean(axis=1) / STEP_S
    return {"in the view, no browser": f"{unwatched:.2f}", "one browser": f"{watched:.2f}"}


def _crowd(port: int, seconds: float) -> list[float]:
    """Each step's lag beside 50 watchers, half of them stalled, and 16 bad requests a step."""
    with ExitStack() as stack:
        watchers = [stack.enter_context(_send(port, _FEED)) for _ in range(50)]
        for watcher in watchers:
            watcher.recv(1, socket.MSG_PEEK)  # all are in before the flood
        lines, lags = stack.enter_context(watchers[0].makefile("rb")), list[float]()
        while len(lags) < seconds / STEP_S:
            if (line := next(lines)).startswith(b'data: {"line"'):
                lags.append(json.loads(line[5:])["line"]["health"]["lag_s"])
                for reader in watchers[1:25]:
                    with suppress(BlockingIOError):
                        reader.recv(1 << 20, socket.MSG_DONTWAIT)
                for _ in range(16):
                    _send(port, _JUNK).close()
        return lags


def _send(port: int, request: bytes) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(request)
    return connection


def _delays(browser: Browser, scene: Scene) -> dict[str, str]:
    with _daemons(scene, scene.seconds, [True]) as [(_, port)], browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{port}/")
        page.wait_for_selector("canvas[data-t]")
        page.evaluate(_STOPWATCH)
        time.sleep(scene.seconds)
        t, ended, shown, active = np.array(page.evaluate("shown")).T
    flight_s = np.linalg.norm(scene.rig.mics - _TALKER, axis=1).min() / 343
    onsets = _LEAD_S + flight_s + _PERIOD_S * np.arange(_BURSTS)
    appeared = 1 + np.flatnonzero(np.diff(active) > 0)
    since_s = t[appeared] - onsets[np.searchsorted(onsets, t[appeared]) - 1]
    from_step, from_onset = 1000 * (shown - ended), 1000 * ((shown - ended)[appeared] + since_s)
    return {
        "from the end of a step's audio": timing.spread(from_step, ".0f"),
        "its 99th percentile": f"{np.quantile(from_step, 0.99):.0f}",
        "from a sound's start": timing.spread(from_onset, ".0f"),
        "sounds within 150 ms": f"{np.sum(from_onset <= 150)} of {_BURSTS}",
    }


if __name__ == "__main__":
    main()
