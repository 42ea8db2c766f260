"""CPU seconds for a second of audio: `edge-localize run` beside pyroomacoustics and ODAS."""

import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import click
import odas
import pra
import scenes
import timing
from tqdm import tqdm

from hearwhere.edge.conventions import STEP_SAMPLES
from hearwhere.train.evaluation.paper_room import paper_rig

_OURS = "hearwhere"
# Start-up is measured on a short run and subtracted. Ours takes longer, so its long run is longer.
_SHORT_S, _OUR_LONG_S, _ODAS_LONG_S = 3.0, 363.0, 57.0
_PRA_BLOCK = 4 * STEP_SAMPLES


@click.command(help=__doc__)
@odas.odas_option
@scenes.speech_option
@timing.rounds_option
@click.option("--only", multiple=True, help="A row of the table. Default: all.")
def main(odaslive: Path | None, speech: Path | None, rounds: int, only: tuple[str, ...]) -> None:
    cases = {name: scenes.conversation(name, speech) for name in scenes.ARRAYS}
    cases["lin4, silence"] = cases["lin4"].silenced()
    cases["3 x lin4"] = boards = scenes.conversation(scenes.PAPER_ROOM, speech)
    cases["3 x lin4, one clock"] = scenes.Scene(paper_rig(one_clock=True), boards.audio)
    cases = {name: scene for name, scene in cases.items() if not only or name in only}
    costs, ratios = [], []
    for name, scene in tqdm(cases.items()):
        with tempfile.TemporaryDirectory() as folder:
            contenders, singles = {_OURS: _ours(scene, Path(folder))}, scene.each_array()
            if odaslive is not None:
                each = [_odas(odaslive, own, Path(folder, str(n))) for n, own in enumerate(singles)]
                contenders |= {peer: _summed([own[peer] for own in each]) for peer in each[0]}
            for algorithm in pra.ALGORITHMS:
                contenders[f"pra {algorithm}"] = _summed([_pra(algorithm, own) for own in singles])
            found = timing.interleaved(contenders, rounds)
        costs.append({"array": name} | {k: timing.spread(v, ".4f") for k, v in found.items()})
        ours = found.pop(_OURS)
        ratios.append(
            {"array": name} | {k: timing.spread(ours / v, ".2f") for k, v in found.items()}
        )
    timing.print_table(f"CPU s for a second of audio: median (range) of {rounds} rounds", costs)
    timing.print_table("Ours over each peer's, round by round", ratios)


def _summed(costs: list[Callable[[], float]]) -> Callable[[], float]:
    """A peer takes one process for each array."""
    return lambda: sum(cost() for cost in costs)


def without_start_up(
    command_for: Callable[[float], timing.Command],
    long_s: float,
    environment: Mapping[str, str] | None = None,
) -> Callable[[], float]:
    short, long = command_for(_SHORT_S), command_for(long_s)
    cpu_s = functools.partial(timing.command_cpu_s, environment=environment)
    cpu_s(short)  # fills the caches of kernels and files
    return lambda: (cpu_s(long) - cpu_s(short)) / (long_s - _SHORT_S)


def _ours(scene: scenes.Scene, folder: Path) -> Callable[[], float]:
    rig = scene.save_rig(folder / "rig.toml")

    def command_for(seconds: float) -> timing.Command:
        return timing.replay_command(rig, scene.save_audio(folder / f"{seconds}.wav", seconds))

    return without_start_up(command_for, _OUR_LONG_S)


def _odas(odaslive: Path, scene: scenes.Scene, folder: Path) -> dict[str, Callable[[], float]]:
    def command_for(seconds: float, *flags: str) -> timing.Command:
        raw = scene.save_audio(folder / f"{seconds}.raw", seconds)
        config = odas.write_config(odas.groups(scene.rig), raw, Path(os.devnull))
        return [odaslive, *flags, "-c", config]

    folder.mkdir()
    environment = without_profiling(folder)
    return {
        "ODAS": without_start_up(command_for, _ODAS_LONG_S),
        "ODAS -s" if environment else "ODAS -s, profiling": without_start_up(
            lambda seconds: command_for(seconds, "-s"), _ODAS_LONG_S, environment
        ),
    }


def without_profiling(folder: Path) -> dict[str, str] | None:
    """An environment in which clock() is free, or None if there is no C compiler.

    With -s, ODAS times each of its stages, which doubles its cost on small arrays.
    """
    if shutil.which("cc") is None:
        return None
    library = folder / "free_clock.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"]
    subprocess.run(command, input=b"long clock(void) { return 0; }", check=True)
    return {**os.environ, "LD_PRELOAD": str(library)}


def _pra(algorithm: str, scene: scenes.Scene) -> Callable[[], float]:
    """One direction every 256 ms, from audio that is already in memory."""
    peer = pra.Peer(algorithm, scene.rig)

    def listen() -> None:
        for end in range(_PRA_BLOCK, scene.audio.shape[1] + 1, _PRA_BLOCK):
            peer.azimuth_deg(scene.audio[:, end - _PRA_BLOCK : end])

    return lambda: timing.call_cpu_s(listen) / scene.seconds


if __name__ == "__main__":
    main()
