"""How often miswired channels are named within 8 s of speech, and how often a sound rig is blamed.

With --measured, the same faults are put on real recordings in place of simulated ones.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import soundfile
import timing
import wiring_scenes
from wiring_scenes import FAULTS, SECONDS, Scene

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.frontend.stage import FrontEnd
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.shape import compact_subarrays
from hearwhere.train.scenes.corpus import Corpus, noise_corpus, speech_corpus
from hearwhere.train.scenes.room import convolve
from hearwhere.train.scenes.sounds import unit, with_sensor_noise

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.option("--speech", type=_FOLDER, required=True)
@click.option("--noise", type=_FOLDER)
@click.option("--measured", type=_FOLDER)
@click.option("--scenes", default=1000, help="Sound rigs. Every third also gets each fault.")
@click.option("--seed", default=10_000)
def main(speech: Path, noise: Path | None, measured: Path | None, scenes: int, seed: int) -> None:
    voices, noises = speech_corpus(speech, "held-out"), noise_corpus(noise, "held-out")
    simulated = (wiring_scenes.simulate(seed + n, voices, noises) for n in range(scenes))
    tallies: dict[str, Counter[tuple[str, bool]]] = defaultdict(Counter)
    for number, scene in enumerate(recordings(measured, voices) if measured else simulated):
        for name, fault in FAULTS.items():
            fast = "48 kHz" in name
            if name == "none" or (
                (measured or number % 3 == 0) and not (fast and scene.rate_hz < RATE_HZ)
            ):
                audio = fault(np.random.default_rng(number), scene)
                flagged = bool(faults_in(replace(scene, rate_hz=48_000) if fast else scene, audio))
                tallies[name][scene.condition, flagged] += 1
    conditions = list(dict.fromkeys(condition for condition, _ in tallies["none"]))
    rows = [
        {"fault": name}
        | {c: f"{tally[c, True]}/{tally[c, True] + tally[c, False]}" for c in conditions}
        | {"all": f"{sum(tally[c, True] for c in conditions) / tally.total():.1%}"}
        for name, tally in tallies.items()
    ]
    timing.print_table("Recordings with `faults`", rows)


def faults_in(scene: Scene, audio: Floats) -> dict[str, dict[str, str]]:
    """The first `faults` that a stream of this audio gets."""
    rig = build_rig({"array": [{"mics": scene.mics.tolist(), "rate": scene.rate_hz}]})
    front_end = FrontEnd(rig)
    for block in array_blocks(audio, rig):
        block.rate_hz = scene.rate_hz
        front_end.watch(block)
        if front_end.monitor.faults:
            break
    return front_end.monitor.faults


def recordings(folder: Path, voices: Corpus) -> Iterator[Scene]:
    """Every file of every set. Responses get speech, and short clips are joined end to end."""
    rng = np.random.default_rng(0)
    for path in sorted(folder.glob("*/manifest.json")):
        manifest, name = json.loads(path.read_bytes()), path.parent.name
        clips = defaultdict(list)
        for entry in manifest["files"]:
            audio = soundfile.read(path.with_name(entry["file"]), dtype="float32")[0].T
            if name.endswith("_rir"):
                audio = 0.03 * unit(convolve(voices.excerpt(rng, SECONDS), audio))
                audio = with_sensor_noise(rng, audio, 40)
            take = entry["azimuth_deg"] if audio.shape[1] < RATE_HZ else entry["file"]
            clips[entry["array"], take].append(audio)
        for (array, _), parts in clips.items():
            mics, audio = np.array(manifest["arrays"][array]), np.hstack(parts)
            audio = audio[:, np.arange(round(SECONDS * RATE_HZ)) % audio.shape[1]]
            # Compact pieces: dEchorate's pairs stand metres apart.
            for rows in compact_subarrays(mics):
                yield Scene(
                    name.partition("_")[0], mics[rows] - mics[rows].mean(axis=0), audio[rows]
                )


if __name__ == "__main__":
    main()
