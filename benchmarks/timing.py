"""Measuring CPU time so that a machine's changing load falls on all contenders alike."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import click
import numpy as np

from hearwhere.edge.conventions import Floats

Command = Sequence[str | Path]

PROGRAM = Path(sys.executable).with_name("edge-localize")

rounds_option = click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)


def replay_command(rig: Path, recording: Path) -> Command:
    """The installed daemon on a recording, with its defaults and the CPU back end."""
    return [PROGRAM, "run", rig, "--input", recording, "--backend", "onnxruntime"]


def command_cpu_s(command: Command, environment: Mapping[str, str] | None = None) -> float:
    """User and system time of all of a command's threads."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, stdout=subprocess.DEVNULL, env=environment, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def call_cpu_s(function: Callable[[], object]) -> float:
    """The same for a call in this process."""
    start = time.process_time()
    function()
    return time.process_time() - start


def interleaved(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, Floats]:
    """What each contender returns in each round, in which they run one after another."""
    figures = np.array([[measure() for measure in contenders.values()] for _ in range(rounds)])
    return dict(zip(contenders, figures.T, strict=True))


def spread(values: Iterable[float], form: str) -> str:
    """The median, and the range in brackets."""
    low, middle, high = np.quantile(list(values), [0, 0.5, 1])
    return f"{middle:{form}} ({low:{form}}-{high:{form}})"


def print_table(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Markdown, with the first row's keys as its header."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    click.echo(f"{title}\n")
    click.echo("".join(f"| {' | '.join(map(str, line))} |\n" for line in lines))
