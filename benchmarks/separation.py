"""Separated audio beside one microphone and ODAS: STOI, and Whisper's word error rate.

Both are against the dry speech. Each system is given its best channel for each talker, and ODAS
also its best tracker setting for each.
"""

import functools
import re
import runpy
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import click
import jiwer
import joblib
import numpy as np
import odas
import pystoi
import separation_scenes as scenes
import timing
from scipy.signal import fftconvolve
from tqdm import tqdm

from hearwhere.edge.api import Hearing
from hearwhere.edge.cli.options import PATH
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.voices.separated import joined
from hearwhere.train.evaluation.suite import Material
from hearwhere.train.scenes.corpus import noise_corpus, speech_corpus

# The kind of scene, its rigs and RT60s, the scenes of each, and whether Whisper hears them.
_BOARDS, _RT60S = tuple(scenes.RIGS), (0.3, 0.5)
ROWS = [
    *(("two", (rig,), (rt60_s,), 3, True) for rig in _BOARDS for rt60_s in _RT60S),
    ("machine", _BOARDS, _RT60S, 3, True),
    ("alone", _BOARDS, _RT60S, 4, True),
    ("measured", ("polimi",), (0,), 4, True),
    ("measured", ("dietzen",), (0,), 1, True),
    ("playback", _BOARDS, _RT60S, 2, False),
    ("walking", _BOARDS, (0.4,), 2, False),
    ("turning", _BOARDS, (0.4,), 2, False),
    *(("room", (clocks,), (0.4,), 4, False) for clocks in ("boards", "one clock")),
]
_MIC, _OURS, _UTTERANCES = "one microphone", "hearwhere", "its utterances"
_LATEST = 2048  # samples by which an output may lag the dry speech

Clips = dict[str, list[Floats]]  # what each system gives for one talker


@click.command(help=__doc__)
@odas.odas_option
@click.option("--speech", type=PATH, required=True, help="Its held-out speakers are used.")
@click.option("--noise", type=PATH, help="Likewise, for machines.")
@click.option("--measured", type=PATH, help="The folder of measured sets.")
@click.option("--whisper", help="A model's name, such as openai/whisper-base.  [default: none]")
@click.option("--cache", type=PATH, help="Keep transcripts and ODAS's audio in this folder.")
@click.option("--only", multiple=True, help="A kind of scene.  [default: all]")
def main(
    odaslive: Path | None,
    speech: Path,
    noise: Path | None,
    measured: Path | None,
    whisper: str | None,
    cache: Path | None,
    only: tuple[str, ...],
) -> None:
    held_out = speech_corpus(speech, "held-out"), noise_corpus(noise, "held-out")
    material, memory = Material(*held_out, measured=measured), joblib.Memory(cache, verbose=0)
    stois, errors = [], []
    for kind, rigs, rt60s, count, is_read in tqdm(ROWS):
        if (only and kind not in only) or (kind == "measured" and measured is None):
            continue
        talkers: list[tuple[Floats, Clips]] = []
        for case in ((rig, rt60_s, n) for rig in rigs for rt60_s in rt60s for n in range(count)):
            scene = memory.cache(scenes.scene)(kind, *case, material)
            found = _ours(scene)
            if odaslive is not None and kind not in ("room", "alone"):
                peers = memory.cache(_odas)(odaslive, scene)
                found = [own | peer for own, peer in zip(found, peers, strict=True)]
            talkers += zip(scene.dry, found, strict=True)
        name = f"{kind}, {rigs[0]}" if len(rigs) == 1 else kind
        row = {"scene": f"{name}, {rt60s[0]} s" if kind == "two" else name, "clips": len(talkers)}
        stois.append(row | _mean_stois(talkers))
        if whisper is not None and is_read:
            errors.append(row | _error_rates(talkers, memory.cache(_transcribe), whisper))
    for title, rows in (("STOI", stois), ("Word error rate", errors)):
        columns = dict.fromkeys((key for row in rows for key in row), "")
        if rows:
            timing.print_table(title, [columns | row for row in rows])


def _ours(scene: scenes.Scene) -> list[Clips]:
    """Also the microphone: the first of whichever array is best."""
    rig = build_rig(scene.tables)
    hearing = Hearing(rig, separate=True)
    for pose in () if scene.poses is None else scene.poses:
        hearing.add_pose(*pose)
    steps = hearing.feed(scene.audio.T, last=True)
    audio, found = joined([step.audio for step in steps]), []
    channels = {source.id: source.channel for step in steps for source in step.sources}
    for dry in scene.dry:
        channel = _likest(dry, audio.channels)
        mics = [scene.audio[array.columns[0]] for array in rig.arrays]
        said = [own.audio for own in audio.utterances if channels[own.id] == channel]
        mic = max(mics, key=lambda own: _stoi(dry, own)) if len(mics) > 1 else mics[0]
        found.append({_MIC: [mic], _OURS: [audio.channels[channel]], _UTTERANCES: said})
    return found


def _odas(odaslive: Path, scene: scenes.Scene) -> list[Clips]:
    rig, found = build_rig(scene.tables), [{} for _ in scene.dry]
    for mode in ("dds", "dgss"):
        configs = (odas.groups(rig, setting) for setting in odas.SETTINGS)
        runs = [odas.separate(odaslive, config, mode, scene.audio) for config in configs]
        for dry, clips in zip(scene.dry, found, strict=True):
            for output, name in enumerate((f"ODAS {mode}", f"ODAS {mode}, post-filtered")):
                tries = [run[output, _likest(dry, run[0])] for run in runs]
                clips[name] = [tries[np.argmax([_stoi(dry, own) for own in tries])]]
    return found


def _likeness(dry: Floats, heard: Floats) -> Floats:
    """Their normalized correlation at each lag, after a pre-emphasis that sharpens its peak."""
    dry, heard = np.diff(dry), np.diff(heard)
    lags = fftconvolve(heard, dry[::-1])[len(dry) - 1 :][:_LATEST]
    return np.abs(lags) / (np.linalg.norm(heard) + 1e-9)


def _likest(dry: Floats, channels: Floats) -> int:
    return int(np.argmax([_likeness(dry, own).max() for own in channels]))


def _stoi(dry: Floats, heard: Floats) -> float:
    aligned = np.pad(heard[_likeness(dry, heard).argmax() :], (0, len(dry)))[: len(dry)]
    return float(pystoi.stoi(dry, aligned, RATE_HZ))


def _mean_stois(talkers: list[tuple[Floats, Clips]]) -> dict[str, str]:
    scores = defaultdict(list)
    for dry, clips in talkers:
        for name in clips:
            if name != _UTTERANCES:
                scores[name].append(_stoi(dry, clips[name][0]))
    return {name: f"{np.mean(own):.3f}" for name, own in scores.items()}


def _error_rates(
    talkers: list[tuple[Floats, Clips]], transcribe: Callable[[str, Floats], str], model: str
) -> dict[str, str]:
    def words(clips: list[Floats]) -> str:
        text = " ".join(transcribe(model, clip.astype(np.float32)) for clip in clips)
        return " ".join(re.findall(r"[\w']+", text.lower()))

    said = [words([dry]) for dry, _ in talkers]
    heard = {name: [words(clips[name]) for _, clips in talkers] for name in talkers[0][1]}
    count = str(sum(len(text.split()) for text in said))
    return {"words": count} | {name: f"{jiwer.wer(said, own):.1%}" for name, own in heard.items()}


@functools.cache
def _whisper(model: str) -> Callable[[Floats], str]:
    """The example's, but in half the bits, which nearly halves the time on a recent CPU."""
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "who_said_what.py"))
    return example["Whisper"](model, "en", "bfloat16")


def _transcribe(model: str, audio: Floats) -> str:
    return _whisper(model)(audio)


if __name__ == "__main__":
    main()
