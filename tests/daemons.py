"""A running daemon, read as it goes."""

import json
import queue
import subprocess
import threading
import time

import numpy as np
from commands import installed
from physics import at, record, syllables


def looping_talker(tables, azimuth_deg=35, rate=16000):
    """Two seconds, on a 16-bit grid, which every format holds exactly."""
    audio = record(tables, (syllables(2, rate=rate), at(azimuth_deg)), rate=rate)
    return np.rint(audio * 16384) / 32768


def shared_clock():
    """Options that make test cards play their files in a loop, on one timeline."""
    return f"epoch {time.monotonic():.6f}; loop 1;"


def eventually(condition, seconds=120):
    """The first true value of `condition`, which a loaded machine may be slow to give."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


class Daemon:
    """A context manager. `lines` holds what `until` has read."""

    def __init__(self, *arguments, reading=True, **options):
        words = [installed("edge-localize"), *map(str, arguments)]
        self.process = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )
        self.lines, self._arrived = [], queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        if reading:
            self.start_reading()

    def start_reading(self):
        self._reader.start()

    def _read(self):
        for text in self.process.stdout:
            self._arrived.put(text)
        self._arrived.put(None)

    def until(self, condition, within_s=60):
        """The next line that meets `condition`."""
        first = None
        while (text := self._arrived.get(timeout=300)) is not None:
            self.lines.append(line := json.loads(text))
            if condition(line):
                return line
            first = first or line
            assert line["t"] < first["t"] + within_s, line
        raise AssertionError(self.process.stderr.read())

    def stop(self):
        """Send SIGTERM, which must end it cleanly; returns its messages."""
        self.process.terminate()
        assert self.process.wait(30) == 0, self.process.stderr.read()
        if self._reader.ident:
            while (text := self._arrived.get(timeout=30)) is not None:
                self.lines.append(json.loads(text))
        return self.process.stderr.read()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
