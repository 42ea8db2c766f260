"""CPU time of each command and API call, on a usual input and on ten times as much."""

import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import calibration_scenes
import click
import numpy as np
import scenes
import soundfile
import soxr
import timing
import tomli_w
import torch
from tqdm import tqdm

from hearwhere.edge.api import Hearing
from hearwhere.edge.conventions import RATE_HZ
from hearwhere.train.direct_path.examples import room_examples
from hearwhere.train.direct_path.learning import Weigher
from hearwhere.train.direct_path.network import Model
from hearwhere.train.scenes.corpus import speech_corpus
from hearwhere.train.scenes.signals import Recordings

Case = tuple[str, Callable[[int], float]]  # the job at its usual size; its cost at a multiple


def _command(*words: object, program: str = "edge-localize") -> float:
    return timing.command_cpu_s([timing.PROGRAM.with_name(program), *map(str, words)])


def _localizing(folder: Path, speech: Path) -> Iterator[Case]:
    scene = scenes.conversation("lin4", speech)
    rig = scene.save_rig(folder / "rig.toml")

    @functools.cache
    def audio(seconds: int, suffix: str = "wav", rate_hz: int = RATE_HZ) -> Path:
        frames = soxr.resample(scene.audio.T, RATE_HZ, rate_hz)
        path = folder / f"{seconds}-{rate_hz}.{suffix}"
        soundfile.write(path, np.resize(frames, (seconds * rate_hz, 4)), rate_hz, "PCM_16")
        return path

    def replay(times: int, *options: object, **kind: object) -> float:
        return _command("run", rig, "--input", audio(60 * times, **kind), *options)

    def drive(times: int) -> float:
        rows = (
            f"{t:.2f},{0.3 * t:.3f},0,{20 * np.sin(t):.2f}" for t in np.arange(0, 60 * times, 0.02)
        )
        (folder / "poses.csv").write_text("\n".join(["t,x,y,yaw_deg", *rows]))
        return replay(times, "--poses", folder / "poses.csv")

    def locate(times: int) -> float:
        clips = [folder / f"clip{n}.wav" for n in range(100 * times)]
        for n, clip in enumerate(clips):
            soundfile.write(clip, scene.audio.T[270 * n :][:RATE_HZ], RATE_HZ)
        return _command("locate", rig, *clips)

    def feed(times: int, size: int, rate_hz: int) -> float:
        frames = soundfile.read(audio(60 * times, rate_hz=rate_hz), dtype="int16")[0]
        hearing, starts = Hearing(rig, rate_hz=rate_hz), range(0, len(frames), size)
        return timing.call_cpu_s(
            lambda: sum(len(hearing.feed(frames[n : n + size])) for n in starts)
        )

    yield "`run`, a minute", replay
    yield "`run`, a minute at 48 kHz", functools.partial(replay, rate_hz=48_000)
    yield "`run`, a minute of FLAC", functools.partial(replay, suffix="flac")
    yield "`run --poses`, a minute", drive
    yield "`run --log`, a minute", lambda times: replay(times, "--log", folder / f"{times}.jsonl")
    takes = (folder / f"take{n}.wav" for n in itertools.count())
    yield "`run --record`, a minute", lambda times: replay(times, "--record", next(takes))
    yield "`locate`, 100 clips of 1 s", locate
    yield "`locate`, a clip of a minute", lambda times: _command("locate", rig, audio(60 * times))
    yield "`delays`, 10 s", lambda times: _command("delays", rig, audio(10 * times))
    for size, rate_hz in ((1024, RATE_HZ), (16, RATE_HZ), (480, 48_000)):
        name = f"`feed`, a minute in blocks of {size} at {rate_hz // 1000} kHz"
        yield name, functools.partial(feed, size=size, rate_hz=rate_hz)


def _calibrating(folder: Path, speech: Path) -> Iterator[Case]:
    rng, made = np.random.default_rng(1234), calibration_scenes
    site, truth, sketch = made.boards_in_room(rng, 0.4)
    claps = site.claps([site.responses(place) for place in made.scattered(rng, 30, 1.3)])
    drive, poses = made.drive(rng, 0.4, speech_corpus(speech, "train"))
    drive.audio, poses = drive.audio[:, : 59 * RATE_HZ], poses[poses[:, 0] <= 59]  # limit: 600 s
    guided = made.guided(rng, 0.4)

    def calibrate(times: int, command: str, scene: made.Scene) -> float:
        rig, audio, path = (folder / f"{command}{times}.{end}" for end in ("toml", "wav", "csv"))
        rig.write_text(tomli_w.dumps(scene.truth if command == "verify" else scene.sketch))
        options = ["--out", folder / f"{command}{times}-new.toml"] * (command != "verify")
        if command in ("channels", "verify"):  # their claps have an order, so silence makes it long
            samples = np.pad(scene.audio, ((0, 0), (0, (times - 1) * scene.audio.shape[1])))
        else:
            samples = np.tile(scene.audio, times)
        soundfile.write(audio, samples.T, RATE_HZ, "FLOAT")
        if command == "mount":
            laps = [
                np.add(poses, [n * drive.audio.shape[1] / RATE_HZ, 0, 0, 0]) for n in range(times)
            ]
            rows = np.vstack([lap[: -1 if times > 1 else None] for lap in laps])
            np.savetxt(path, rows, "%.4f", ",", header="t,x,y,yaw_deg", comments="")
            options += ["--poses", path]
        return _command(command, rig, audio, *options, program="edge-calibrate")

    for command, scene in {
        "channels": guided,
        "spacing": made.line_ends(rng, 0.4),
        "geometry": made.Scene(claps, truth, sketch),
        "mount": drive,
        "verify": guided,
    }.items():
        name = f"`edge-calibrate {command}`, {scene.audio.shape[1] / RATE_HZ:.0f} s"
        yield name, functools.partial(calibrate, command=command, scene=scene)


def _training(speech: Path) -> Iterator[Case]:
    corpus, network = speech_corpus(speech, "train"), Weigher(Model())
    torch.set_num_threads(1)

    def simulate(count: int) -> np.ndarray:
        rngs = map(np.random.default_rng, range(count))
        return np.concatenate([room_examples(rng, Recordings(corpus)) for rng in rngs])

    def fit(times: int) -> float:
        examples = np.tile(simulate(2), times)
        batch = {name: torch.from_numpy(examples[name].copy()) for name in examples.dtype.names}
        return timing.call_cpu_s(lambda: network.loss(batch).backward())

    yield "simulating 5 training rooms", lambda n: timing.call_cpu_s(lambda: simulate(5 * n))
    yield "a training step of 16 scenes, in float", fit


@click.command(help=__doc__)
@click.option("--speech", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--only", default="", help="A part of a job's name.")
def main(speech: Path, only: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = [*_localizing(folder, speech), *_calibrating(folder, speech), *_training(speech)]
        for job, cost in tqdm([case for case in cases if only in case[0]]):
            usual, tenfold = cost(1), cost(10)
            figures = {"CPU s": usual, "ten times the input": tenfold, "ratio": tenfold / usual}
            rows.append({"job": job} | {key: f"{value:.2f}" for key, value in figures.items()})
    timing.print_table("Commands include their start-up", rows)


if __name__ == "__main__":
    main()
