"""Live capture through the real libasound: the lag of a line, and CPU with every wake-up."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np
import orjson
import scenes
import soxr
import timing
from tqdm import tqdm

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from fakemic import Cards, build_plugin

_SETTLING_LINES = 48
# name, rate, and clients of which half never read
_CASES = [
    ("lin4", 16_000, 0),
    ("lin4, silence", 16_000, 0),
    ("lin4", 48_000, 0),
    ("lin4", 16_000, 50),
    ("resp4", 16_000, 0),
    ("lin8", 16_000, 0),
    ("circ12", 16_000, 0),
    (scenes.PAPER_ROOM, 16_000, 0),
]


@click.command(help=__doc__)
@scenes.speech_option
@click.option("--seconds", type=click.FloatRange(5), default=36.0, show_default=True)
def main(speech: Path | None, seconds: float) -> None:
    rows = []
    for name, rate_hz, clients in tqdm(_CASES):
        scene = scenes.conversation(name.removesuffix(", silence"), speech)
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            scene = scene.silenced() if name.endswith("silence") else scene
            found = _measure(scene, rate_hz, clients, seconds, Path(folder), stack)
        rows.append({"rig": name, "kHz": rate_hz // 1000, "clients": clients} | found)
    timing.print_table("From the end of a step's audio until its line has been read", rows)


def _measure(
    scene: scenes.Scene, rate_hz: int, clients: int, seconds: float, folder: Path, stack: ExitStack
) -> dict[str, str]:
    arrays = [{"device": "mic", **array, "rate": rate_hz} for array in scene.tables["array"]]
    scene = scenes.Scene(scene.tables | {"array": arrays}, scene.audio)
    cards, clock = Cards(build_plugin(folder), folder), f"epoch {time.monotonic():.6f}; loop 1"
    for device in scene.rig.devices:
        audio = soxr.resample(scene.audio[device.columns].T, 16_000, rate_hz).T
        cards.plug_in(audio, device.name, rate=rate_hz, extra=clock, faults=False)
    words = [timing.PROGRAM, "run", scene.save_rig(folder / "rig.toml")]
    words += ["--socket", folder / "socket"] * (clients > 0)
    environment = os.environ | {"ALSA_CONFIG_PATH": str(cards.configuration)}
    daemon = subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    )
    stack.enter_context(daemon)
    stack.callback(daemon.terminate)
    first = [orjson.loads(daemon.stdout.readline()) for _ in range(_SETTLING_LINES)][-1]
    connections = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(clients)]
    for connection in connections:
        connection.connect(str(folder / "socket"))
    lags, before = [], _usage(daemon.pid)
    for text in daemon.stdout:
        arrived, line = time.time(), orjson.loads(text)
        lags.append(1000 * (arrived - line["time"]))
        for connection in connections[::2] if len(lags) > 8 else []:
            connection.recv(1 << 16)
        if (heard_s := line["t"] - first["t"]) >= seconds:
            break
    cpu_ns, wake_ups = (_usage(daemon.pid) - before) / heard_s
    return {
        "median ms": f"{np.median(lags):.1f}",
        "99% ms": f"{np.quantile(lags, 0.99):.1f}",
        "CPU ms a second": f"{cpu_ns / 1e6:.1f}",
        "wake-ups a second": f"{wake_ups:.0f}",
        "dropped s": f"{line['health']['dropped_s']:g}",
    }


def _usage(pid: int) -> np.ndarray:
    """CPU nanoseconds and voluntary context switches, of all threads."""
    statuses = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    switches = re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", statuses, re.MULTILINE)
    process_clock = ~pid << 3 | 2  # what clock_getcpuclockid gives
    return np.array([time.clock_gettime_ns(process_clock), sum(map(int, switches))])


if __name__ == "__main__":
    main()
