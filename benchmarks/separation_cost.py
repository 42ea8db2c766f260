"""With two talkers: separation's CPU beside ODAS's, and the time from sound to audio."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click
import cpu
import odas
import scenes
import separation_scenes
import timing

from hearwhere.edge.cli.options import PATH
from hearwhere.edge.client import AudioClient
from hearwhere.edge.errors import HearwhereError
from hearwhere.train.evaluation.suite import Material
from hearwhere.train.scenes.corpus import Corpus, speech_corpus

_OUR_LONG_S, _ODAS_LONG_S, _LIVE_S = 363.0, 123.0, 30.0
_OURS = "hearwhere --separated"


@click.command(help=__doc__)
@odas.odas_option
@click.option("--speech", type=PATH, required=True, help="A folder of speech.")
@timing.rounds_option
def main(odaslive: Path | None, speech: Path, rounds: int) -> None:
    material, rows = Material(speech_corpus(speech, "held-out"), Corpus(())), []
    for name in separation_scenes.RIGS:
        made = separation_scenes.scene("two", name, 0.3, 0, material)
        scene = scenes.Scene(made.tables, made.audio)
        with tempfile.TemporaryDirectory() as text:
            folder = Path(text)
            rig = scene.save_rig(folder / "rig.toml")
            contenders = {"hearwhere": _ours(scene, rig, False), _OURS: _ours(scene, rig, True)}
            if odaslive is not None:
                contenders["ODAS -s"] = _odas(odaslive, scene, folder, "-s")
                contenders["ODAS"] = _odas(odaslive, scene, folder)
            found, delays_ms = timing.interleaved(contenders, rounds), _delays_ms(scene, rig)
        row = {"array": name} | {key: timing.spread(own, ".4f") for key, own in found.items()}
        if odaslive is not None:
            row["over ODAS -s"] = timing.spread(found[_OURS] / found["ODAS -s"], ".2f")
        rows.append(row | {"sound to audio, ms": timing.spread(delays_ms, ".0f")})
    timing.print_table(f"CPU s for a second of audio: median (range) of {rounds} rounds", rows)


def _ours(scene: scenes.Scene, rig: Path, separate: bool) -> Callable[[], float]:
    def command_for(seconds: float) -> timing.Command:
        command = timing.replay_command(
            rig, scene.save_audio(rig.with_name(f"{seconds}.wav"), seconds)
        )
        # `run` replaces no file, and each command is run many times.
        script = 'rm -f "$0" && exec "$@" --separated "$0"'
        return ["sh", "-c", script, rig.with_name("out.wav"), *command] if separate else command

    return cpu.without_start_up(command_for, _OUR_LONG_S)


def _odas(odaslive: Path, scene: scenes.Scene, folder: Path, *flags: str) -> Callable[[], float]:
    """Its cheaper separation, delay-and-sum. It writes as many bytes of audio as we do."""
    nowhere, files = Path(os.devnull), (folder / "separated.out", folder / "filtered.out")
    config = odas.separating(odas.groups(scene.rig), "dds", *files)

    def command_for(seconds: float) -> timing.Command:
        raw = scene.save_audio(folder / f"{seconds}.raw", seconds)
        return [odaslive, *flags, "-c", odas.write_config(config, raw, nowhere)]

    return cpu.without_start_up(command_for, _ODAS_LONG_S, cpu.without_profiling(folder))


def _delays_ms(scene: scenes.Scene, rig: Path) -> list[float]:
    """How old the first sample of each step's audio is, when a client of a daemon has it."""
    recording, address = (
        scene.save_audio(rig.with_name("live.wav"), _LIVE_S),
        rig.with_name("audio"),
    )
    options = "--real-time", "--quiet", "--audio-socket", address
    delays = []
    with subprocess.Popen([*timing.replay_command(rig, recording), *options]) as daemon:
        while not address.exists() and daemon.poll() is None:
            time.sleep(0.1)
        time.sleep(0.1)
        with AudioClient(address) as client, suppress(HearwhereError):
            for sound in client.speaker():
                delays.append(1e3 * (time.time() - sound["time"]))
    return delays[:-1]  # the last is what remained at the end


if __name__ == "__main__":
    main()
