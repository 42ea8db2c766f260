"""Errors beside those of ODAS and pyroomacoustics, on the sets of `edge-train evaluate`.

ODAS is tried at four settings and four thresholds on its activity, and each set reports the
choice that gives it the least error, with the labels in hand. The peers' outputs are kept in WORK.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import joblib
import numpy as np
import odas
import pra
import soundfile
import timing
from tqdm import tqdm

from hearwhere.edge.cli.options import PATH
from hearwhere.edge.rig.load import load_rig
from hearwhere.train.cli.options import noise_option, seed_option, speech_option, work_option
from hearwhere.train.evaluation.groups import suite_sets
from hearwhere.train.evaluation.labels import LabelledSet, read_labels
from hearwhere.train.evaluation.people import BOARDS
from hearwhere.train.evaluation.report import table
from hearwhere.train.evaluation.runner import Lines, Result, evaluate_set, evaluate_streams
from hearwhere.train.evaluation.scoring import GHOST_DEG, score_clip
from hearwhere.train.evaluation.suite import Material
from hearwhere.train.scenes.corpus import noise_corpus, speech_corpus

_SCENES = {"turns": "people", "walking": "people", "two": "people", "machine": "noise"}
_LEAST_ACTIVITIES = (0.0, 0.1, 0.5, 0.9)  # at 0, a track counts for as long as ODAS holds it
_BANDS_HZ = (pra.SPEECH_BAND_HZ, (300.0, 7250.0))
_FOLLOWED_SHARE = 0.1

Cached = Callable[..., Any]


@click.command(help=__doc__)
@speech_option
@noise_option
@click.option("--measured", type=PATH, help="A folder of the measured sets.")
@odas.odas_option
@click.option("--only", default="", help="Only the sets whose names hold this text.")
@work_option
@seed_option
def main(
    speech: Path,
    noise: Path | None,
    measured: Path | None,
    odaslive: Path | None,
    only: str,
    work: Path,
    seed: int,
) -> None:
    corpora = speech_corpus(speech, "held-out"), noise_corpus(noise, "held-out")
    material = Material(*corpora, seed, measured=measured and measured.resolve())
    sets = [
        labelled
        for scene, group in _SCENES.items()
        for board in BOARDS
        if only in f"{scene} {board}"
        for labelled in suite_sets([group], material, work, f"{scene} {board}")
    ] + suite_sets(["measured"], material, work, only)
    if not sets:
        raise click.UsageError("No set matches. Loosen --only, or give --measured.")
    cached = joblib.Memory(work / "peers", verbose=0).cache(_peer_output)
    results, following = [], []
    for labelled in tqdm(sets, "scoring"):
        ours = replace(evaluate_set(labelled, []), name="hearwhere")
        if next(iter(read_labels(labelled.labels).values()))[0].start is None:
            peers = _pra_results(labelled, cached)
        else:
            tried = _odas_results(odaslive, labelled, cached) if odaslive else []
            peers = _best(tried)
            if labelled.name.endswith("talkers"):
                following.append(_following(labelled, ours, tried))
        results += [replace(r, name=f"{labelled.name}: {r.name}") for r in (ours, *peers)]
    click.echo(f"The mean, and the worst recording in brackets\n\n{table(results)}")
    if following:
        timing.print_table("Talkers followed; ODAS at the setting that follows most", following)


def _peer_output(run: Callable[..., Any], *arguments: object, versions: list[int]) -> Any:
    """What is cached. `versions` only enters the key, so that a changed file is run again."""
    return run(*arguments)


def _versions(*files: Path) -> list[int]:
    return [file.stat().st_mtime_ns for file in files]


def _odas_results(odaslive: Path, labelled: LabelledSet, cached: Cached) -> list[Result]:
    rig = load_rig(labelled.rig)

    def localize(setting: odas.Setting, least: float, recording: Path) -> Lines:
        arguments = odaslive, odas.groups(rig, setting), recording.resolve()
        tracks = cached(odas.track, *arguments, versions=_versions(odaslive, recording))
        return odas.as_lines(tracks, rig, least)

    return [
        replace(
            evaluate_streams(labelled, functools.partial(localize, setting, least)),
            name=f"{setting}, activity {least}",
        )
        for setting in odas.SETTINGS
        for least in _LEAST_ACTIVITIES
    ]


def _best(tried: list[Result]) -> list[Result]:
    """The least error is bought with ghosts, so the choice with the fewest is shown too."""
    if not tried:
        return []

    def least(*measures: str) -> Result:
        return min(tried, key=lambda result: [np.mean(result.values(m)) for m in measures])

    closest, cleanest = least("azimuth_deg", "ghost"), least("ghost", "azimuth_deg")
    best = [replace(closest, name=f"ODAS, least error ({closest.name})")]
    if cleanest is not closest:
        best.append(replace(cleanest, name=f"ODAS, fewest ghosts ({cleanest.name})"))
    return best


def _following(labelled: LabelledSet, ours: Result, tried: list[Result]) -> dict[str, object]:
    counts = [len(labels) for labels in read_labels(labelled.labels).values()]

    def followed(result: Result) -> int:
        # All talkers are labelled throughout, so each line gave one matched error for each.
        errors = (
            np.reshape(samples["azimuth_deg"], (-1, count))
            for samples, count in zip(result.recordings, counts, strict=True)
        )
        return sum(np.sum((own <= GHOST_DEG).mean(axis=0) >= _FOLLOWED_SHARE) for own in errors)

    row = {"set": labelled.name, "talkers": sum(counts), "hearwhere": followed(ours)}
    if tried:
        best = max(tried, key=followed)
        row["ODAS"] = f"{followed(best)} ({best.name})"
    return row


def _pra_results(labelled: LabelledSet, cached: Cached) -> list[Result]:
    labels, results = read_labels(labelled.labels), []
    clips = [clip.resolve() for clip in labels]
    for algorithm in pra.ALGORITHMS:
        for band_hz in _BANDS_HZ:
            arguments = algorithm, band_hz, labelled.rig.resolve(), clips
            azimuths = cached(_pra_azimuths, *arguments, versions=_versions(*clips))
            scores = [
                score_clip([{"azimuth_deg": azimuth}], own)
                for azimuth, own in zip(azimuths, labels.values(), strict=True)
            ]
            results.append(Result(f"pra {algorithm} {band_hz[0]:.0f}-{band_hz[1]:.0f} Hz", scores))
    return results


def _pra_azimuths(
    algorithm: str, band_hz: tuple[float, float], rig: Path, clips: list[Path]
) -> list[float]:
    peer = pra.Peer(algorithm, load_rig(rig), band_hz)
    return [peer.azimuth_deg(soundfile.read(clip)[0].T) for clip in clips]


if __name__ == "__main__":
    main()
