"""What MCAP and ODAS's streams add to a replay, and how fast a long log is plotted and exported."""

import functools
import socket
import tempfile
import threading
from pathlib import Path

import click
import numpy as np
import orjson
import soundfile
from timing import (
    PROGRAM,
    call_cpu_s,
    command_cpu_s,
    interleaved,
    print_table,
    replay_command,
    rounds_option,
    spread,
)

from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.demo.replay import FOLDER

_PASSES = 24  # of the demo's recording: two minutes


def _sink() -> str:
    """A port whose consumer discards what it gets."""
    server = socket.create_server(("127.0.0.1", 0))

    def drain() -> None:
        while True:
            with server.accept()[0] as connection:
                while connection.recv(1 << 16):
                    pass

    threading.Thread(target=drain, daemon=True).start()
    return str(server.getsockname()[1])


def _outputs(folder: Path, rounds: int) -> Path:
    """Print their cost, and return a log of the replay."""
    audio, rate_hz = soundfile.read(FOLDER / "recording.flac")
    soundfile.write(recording := folder / "long.wav", np.tile(audio, (_PASSES, 1)), rate_hz)
    replay = replay_command(FOLDER / "rig.toml", recording)
    command_cpu_s([*replay, "--log", log := folder / "short.jsonl"])
    options = {"--mcap": str(folder), "--odas-tracked": _sink(), "--odas-potential": _sink()}
    commands = {"none": replay} | {name: [*replay, name, to] for name, to in options.items()}
    cpu_s = interleaved(
        {n: functools.partial(command_cpu_s, c) for n, c in commands.items()}, rounds
    )
    audio_s = _PASSES * len(audio) / rate_hz
    rows = [
        {
            "output": name,
            "CPU over a replay without it": spread(cpu_s[name] / cpu_s["none"], ".2f"),
            "added, % of a core": spread(100 * (cpu_s[name] - cpu_s["none"]) / audio_s, ".2f"),
        }
        for name in options
    ]
    print_table("Outputs, with their start-up", rows)
    return log


def _log_commands(short_log: Path, hours: float) -> None:
    lines, log = list(map(orjson.loads, short_log.open("rb"))), short_log.with_name("long.jsonl")
    with log.open("wb") as file:
        for n in range(round(hours * 3600 / STEP_S)):
            file.write(orjson.dumps(lines[n % len(lines)] | {"t": (n + 1) * STEP_S}) + b"\n")
    parsing_s = call_cpu_s(lambda: all(map(orjson.loads, log.open("rb"))))
    rows = []
    for command, suffix in (("plot", ".png"), ("export", ".csv"), ("export", ".mcap")):
        cpu_s = command_cpu_s([PROGRAM, command, log, "--out", out := log.with_suffix(suffix)])
        rows.append(
            {
                "command": f"{command} to {suffix}",
                "CPU s": f"{cpu_s:.1f}",
                "over parsing the JSON alone": f"{cpu_s / parsing_s:.0f}",
                "MB": f"{out.stat().st_size / 1e6:.1f}",
            }
        )
    print_table(f"{hours:g} hours of log, {log.stat().st_size / 1e6:.0f} MB", rows)


@click.command()
@rounds_option
@click.option("--hours", type=click.FloatRange(0.01), default=1.0, show_default=True)
def main(rounds: int, hours: float) -> None:
    """Time the outputs and the log commands on the demo's recording, looped."""
    with tempfile.TemporaryDirectory() as folder:
        _log_commands(_outputs(Path(folder), rounds), hours)


if __name__ == "__main__":
    main()
