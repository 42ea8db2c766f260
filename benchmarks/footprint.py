"""Resident memory of `edge-localize run` over an hour of audio, and the time to its first line."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click
import scenes
import timing
from tqdm import tqdm

_SETTLED_MINUTES = 5
# The daemon runs ahead of us by a pipe's worth of lines, and must still be there to be measured.
_SPARE_MINUTES = 4


@click.command(help=__doc__)
@scenes.speech_option
@timing.rounds_option
@click.option("--minutes", type=click.IntRange(_SETTLED_MINUTES + 1), default=60, show_default=True)
def main(speech: Path | None, rounds: int, minutes: int) -> None:
    rows = []
    for name in tqdm(("lin4", "resp4", scenes.PAPER_ROOM)):
        scene = scenes.conversation(name, speech)
        with tempfile.TemporaryDirectory() as folder:
            recording = scene.save_audio(Path(folder, "long.wav"), 60 * (minutes + _SPARE_MINUTES))
            command = timing.replay_command(scene.save_rig(Path(folder, "rig.toml")), recording)
            timing.command_cpu_s([*command, "--duration", str(scene.seconds)])  # caches the kernels
            waits = [_first_line_s(command) for _ in range(rounds)]
            costs = [timing.command_cpu_s([*command, "--duration", "0.01"]) for _ in range(rounds)]
            resident, peak = _memory_mb(command, minutes)
        settled = resident[_SETTLED_MINUTES - 1]
        rows.append(
            {
                "rig": name,
                "peak MB": f"{peak:.1f}",
                f"MB at {_SETTLED_MINUTES} min": f"{settled:.1f}",
                f"MB at {minutes} min": f"{resident[-1]:.1f}",
                "growth MB": f"{resident[-1] - settled:+.1f}",
                "first line s": timing.spread(waits, ".2f"),
                "CPU s for one line": timing.spread(costs, ".2f"),
            }
        )
    timing.print_table(f"Resident memory, and the median (range) of {rounds} starts", rows)


def _lines(command: timing.Command) -> Iterator[tuple[int, float]]:
    """The process's id and each line's `t`. The process ends when this is closed."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            for line in process.stdout:
                yield process.pid, json.loads(line)["t"]
        finally:
            process.kill()
    raise click.ClickException("edge-localize stopped before the measurement was done.")


def _first_line_s(command: timing.Command) -> float:
    start = time.perf_counter()
    with closing(_lines(command)) as lines:
        next(lines)
        return time.perf_counter() - start


def _memory_mb(command: timing.Command, minutes: int) -> tuple[list[float], float]:
    """What is resident after each minute of audio, and the most that ever was."""
    resident: list[float] = []
    with closing(_lines(command)) as lines:
        for minute in range(1, minutes + 1):
            pid = next(pid for pid, t in lines if t >= 60 * minute)
            resident.append(_status_mb(pid, "VmRSS"))
        # Not getrusage: its peak starts from that of the parent, which holds the simulator.
        return resident, _status_mb(pid, "VmHWM")


def _status_mb(pid: int, key: str) -> float:
    (kibibytes,) = re.findall(rf"{key}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    main()
