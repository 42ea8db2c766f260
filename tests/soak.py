"""A day of capture through the real libasound, on a fast clock and with random faults.

Part of scripts/release-check. It fails if the daemon crashes, grows, leaks or stays wrong.
"""

import os
import random
import re
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
import orjson
from fakemic import Cards, build_plugin
from physics import LINE, at, record, save_rig, syllables

CARD_FAULTS = ("unplugged", "silent", "stuck", "overrun")
FAULTS = (*CARD_FAULTS, "starved", "stalled stdout", "full disk", "rude clients")
PLACES = at(35), at(-20, 2.5)
TABLES = {
    "array": [{**LINE, "device": name, "position": [0, y, 0]} for name, y in (("a", -1), ("b", 1))],
    "area": {"x": [0, 5]},
}
FAST_DAEMON = """
import sys, time
from hearwhere.edge.capture import clock
from hearwhere.edge.cli.main import main
speed, epoch, unix = float(sys.argv.pop(1)), float(sys.argv.pop(1)), time.time()
clock.now = lambda: epoch + (time.monotonic() - epoch) * speed
clock.sleep = lambda seconds: time.sleep(seconds / speed)
clock.wait = lambda condition, seconds: condition.wait(seconds / speed)
time.time = lambda: unix + clock.now() - epoch
main()
"""


class Soak:
    def __init__(self, folder, speed):
        self.folder, self.speed, self.t = folder, speed, 0.0
        self.cards, epoch = Cards(build_plugin(folder), folder), time.monotonic()
        turns = ([(0, 4)], [(5, 9)])
        voices = (syllables(10, seed, spans=spans) for seed, spans in enumerate(turns))
        audio = record(TABLES, *zip(voices, PLACES, strict=True)) / 2
        timing = f"epoch {epoch:.6f}; loop 1; speed {speed};"
        self.cards.plug_in(audio[:4], "a", extra=timing)
        # 100 ppm fast, so it takes 16 more samples of each ten seconds.
        self.cards.plug_in(np.pad(audio[4:], ((0, 0), (0, 16))), "b", extra=f"{timing} ppm 100")
        words = ["run", save_rig(folder, TABLES), "--socket", folder / "socket"]
        words += ["--log", folder / "log", "--log-size", "20"]
        self.process = subprocess.Popen(
            [sys.executable, "-c", FAST_DAEMON, str(speed), f"{epoch:.6f}", *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"ALSA_CONFIG_PATH": str(self.cards.configuration)},
        )

    def listen(self, seconds):
        """The lines of the next `seconds`."""
        lines, end = [], self.t + seconds
        while self.t < end:
            if not (text := self.process.stdout.readline()):
                raise click.ClickException(f"The daemon ended at t = {self.t:.0f} s.")
            lines.append(orjson.loads(text))
            self.t = lines[-1]["t"]
        return lines

    def footprint(self):
        """Resident megabytes, and open descriptors."""
        proc = Path(f"/proc/{self.process.pid}")
        resident_kb = int(re.search(r"VmRSS:\s*(\d+)", (proc / "status").read_text())[1])
        return resident_kb / 1000, len(list((proc / "fd").iterdir()))

    def suffer(self, fault, seconds, card):
        if fault in CARD_FAULTS:
            self.cards.fault(card, fault).touch()
            self.listen(seconds)
            self.cards.fault(card, fault).unlink(missing_ok=True)
        elif fault == "starved":
            self.process.send_signal(signal.SIGSTOP)
            time.sleep(seconds / self.speed)
            self.process.send_signal(signal.SIGCONT)
        elif fault == "stalled stdout":
            time.sleep((20 + seconds) / self.speed)
        else:
            with self.full_disk() if fault == "full disk" else self.rude_clients():
                self.listen(seconds)

    @contextmanager
    def full_disk(self):
        room = resource.RLIM_INFINITY
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (1, room))
        yield
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (room, room))

    @contextmanager
    def rude_clients(self):
        with socket.socket(socket.AF_UNIX) as stalled, socket.socket(socket.AF_UNIX) as babbling:
            for client in (stalled, babbling):
                client.connect(str(self.folder / "socket"))
            stalled.sendall(b'{"x": 0, "y": 0, "yaw_deg": 0}\n' * 100)
            babbling.sendall(b"hello\n")
            yield


def is_right(line):
    positions = (source["position"] for source in line["sources"] if source["active"])
    return any(p and min(np.linalg.norm(p - place) for place in PLACES) < 0.2 for p in positions)


@click.command(help=__doc__)
@click.option("--hours", type=click.FloatRange(0.1), default=24.0, show_default=True)
@click.option("--speed", type=click.FloatRange(1), default=80.0, show_default=True)
def main(hours, speed):
    rng, suffered, unrecovered, footprints, heard = random.Random(0), Counter(), 0, [], 0
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), speed)
        try:
            while soak.t < 3600 * hours:
                suffered[fault := rng.choice(FAULTS)] += 1
                soak.suffer(fault, rng.uniform(0.5, 8), rng.choice("ab"))
                calm = soak.listen(rng.uniform(60, 120))
                unrecovered += not any(map(is_right, calm[len(calm) // 2 :]))
                heard += len(calm)
                footprints.append(soak.footprint())
            soak.process.terminate()
            soak.process.stdout.read()
            status = soak.process.wait(10)
        finally:
            soak.process.kill()
        logs = list(Path(folder).glob("log*"))
        logged = sum(len([orjson.loads(x) for x in log.read_bytes().splitlines()]) for log in logs)
        log_mb = sum(log.stat().st_size for log in logs) / 1e6
    # A sample may catch a device between two opens, so each end is a tenth of the run.
    early, late = (np.array(footprints[part]) for part in ends(len(footprints)))
    growth = late[:, 0].max() / early[:, 0].min() - 1
    descriptors = np.median(early[:, 1]), np.median(late[:, 1])
    click.echo(
        f"{soak.t / 3600:.1f} h at {speed:g} times real time, with {dict(suffered)}\n"
        f"Wrong after {unrecovered} faults; {heard} lines read; at the end {calm[-1]['health']}\n"
        f"Memory {early[:, 0].min():.1f} MB, then {late[:, 0].max():.1f} MB ({growth:+.1%}); "
        f"descriptors {descriptors[0]:g}, then {descriptors[1]:g}\n"
        f"The log holds {logged} whole lines in {log_mb:.1f} MB; exit status {status}"
    )
    if status or unrecovered or growth > 0.05 or descriptors[1] > descriptors[0] or log_mb > 20:
        raise click.ClickException("The soak failed.")


def ends(count):
    tenth = max(count // 10, 1)
    return slice(tenth // 10, tenth // 10 + tenth), slice(-tenth, None)


if __name__ == "__main__":
    main()
