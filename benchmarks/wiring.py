"""How often miswired channels are named within 8 s of speech, and how often a sound rig is blamed.

With --measured, the same faults are put on real recordings in place of simulated ones.
"""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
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
from hearwhere.edge.locate import Locator
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import compact_subarrays
from hearwhere.train.scenes.corpus import Corpus, noise_corpus, speech_corpus
from hearwhere.train.scenes.room import convolve
from hearwhere.train.scenes.sounds import unit, with_sensor_noise

_WRONG_DEG = 10
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.option("--speech", type=_FOLDER, required=True)
@click.option("--noise", type=_FOLDER)
@click.option("--measured", type=_FOLDER)
@click.option("--scenes", default=600, help="Sound rigs. Every third also gets each fault.")
@click.option("--seed", default=10_000)
def main(speech: Path, noise: Path | None, measured: Path | None, scenes: int, seed: int) -> None:
    logging.disable(logging.WARNING)
    voices, noises = speech_corpus(speech, "held-out"), noise_corpus(noise, "held-out")
    simulated = (wiring_scenes.simulate(seed + n, voices, noises) for n in range(scenes))
    named: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    misled: Counter[str] = Counter()
    for number, scene in enumerate(recordings(measured, voices) if measured else simulated):
        for name in FAULTS if measured or number % 3 == 0 else ["none"]:
            fast = "48 kHz" in name
            if fast and scene.rate_hz < RATE_HZ:
                continue
            audio = FAULTS[name](np.random.default_rng(number), scene)
            rig = build_rig({"array": [{"mics": scene.mics.tolist()}]})
            flagged = _gets_faults(rig, audio, 48_000 if fast else scene.rate_hz)
            named[name][scene.condition].append(flagged)
            if name != "none" and not flagged:
                misled[name] += _moved(rig, scene.audio, audio)
    rows = []
    for name, by_condition in named.items():
        cells = {c: f"{sum(by_condition[c])}/{len(by_condition[c])}" for c in named["none"]}
        every = [flagged for flags in by_condition.values() for flagged in flags]
        totals = {"named": f"{sum(every)}/{len(every)}", "missed and wrong": misled[name]}
        rows.append({"fault": name} | cells | totals)
    timing.print_table(f"Recordings that get `faults`. Wrong is by over {_WRONG_DEG}°.", rows)


def _gets_faults(rig: Rig, audio: Floats, rate_hz: int) -> bool:
    front_end = FrontEnd(rig)
    for block in array_blocks(audio, rig):
        front_end.watch(replace(block, rate_hz=rate_hz))
        if front_end.monitor.faults:
            return True
    return False


def _moved(rig: Rig, sound: Floats, damaged: Floats) -> bool:
    """Whether `locate` gives a first direction for the damaged audio that the sound one lacks."""
    locate = Locator(rig, load_method(DEFAULT_METHOD, rig, Options()))
    before, after = (
        np.array(
            [source.azimuth_deg for source in locate(partial(array_blocks, audio, rig)).sources]
        )
        for audio in (sound, damaged)
    )
    return len(after) > 0 and not (abs((before - after[0] + 180) % 360 - 180) <= _WRONG_DEG).any()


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
