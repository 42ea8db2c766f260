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
from tqdm import tqdm

from hearwhere.edge.api import Hearing
from hearwhere.edge.conventions import RATE_HZ
from hearwhere.train.direct_path.examples import room_examples
from hearwhere.train.scenes.corpus import Corpus, speech_corpus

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


def _calibrating(folder: Path) -> Iterator[Case]:
    rng = np.random.default_rng(1234)

    def calibrate(command: str, scene: calibration_scenes.Scene, *options: object) -> Case:
        def cost(times: int) -> float:
            rig, audio, out = (folder / f"{command}{times}.{end}" for end in ("toml", "wav", "new"))
            rig.write_text(tomli_w.dumps(scene.sketch))
            soundfile.write(audio, np.tile(scene.audio, times).T, RATE_HZ, "FLOAT")
            words = command, rig, audio, "--out", out, *options
            return _command(*words, program="edge-calibrate")

        return f"`edge-calibrate {command}`, {scene.audio.shape[1] / RATE_HZ:.0f} s", cost

    yield calibrate("channels", calibration_scenes.guided(rng, 0.4))
    yield calibrate("spacing", calibration_scenes.line_ends(rng, 0.4))


def _training(speech: Path) -> Iterator[Case]:
    corpus = speech_corpus(speech, "train")

    def simulate(times: int) -> float:
        rngs = map(np.random.default_rng, range(5 * times))
        return timing.call_cpu_s(lambda: [room_examples(rng, corpus, Corpus(())) for rng in rngs])

    yield "simulating 5 training rooms", simulate


@click.command(help=__doc__)
@click.option("--speech", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--only", default="", help="A part of a job's name.")
def main(speech: Path, only: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = [*_localizing(folder, speech), *_calibrating(folder), *_training(speech)]
        for job, cost in tqdm([case for case in cases if only in case[0]]):
            usual, tenfold = cost(1), cost(10)
            figures = {"CPU s": usual, "ten times the input": tenfold, "ratio": tenfold / usual}
            rows.append({"job": job} | {key: f"{value:.2f}" for key, value in figures.items()})
    timing.print_table("Commands include their start-up", rows)


if __name__ == "__main__":
    main()
