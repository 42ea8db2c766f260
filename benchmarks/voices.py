"""How often the default model takes each kind of held-out sound for a voice.

Each sound starts out of silence in a random room, at 10-40 dB over the microphones' noise. A peak
is a voice if its rows' mean probability, weighted by their shares in it, is over a half.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np

from hearwhere.edge.cli.options import PATH
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats
from hearwhere.edge.fusion.peaks import find_peaks
from hearwhere.edge.fusion.pool import joined, stamped
from hearwhere.edge.methods.base import Method
from hearwhere.train.cli.options import seed_option, speech_option
from hearwhere.train.errors.peaks import any_array_method, array_estimator
from hearwhere.train.fine_tuning.comparison import is_voice
from hearwhere.train.scenes.arrays import ring
from hearwhere.train.scenes.corpus import Corpus, sound_library, speech_corpus
from hearwhere.train.scenes.room import convolve, random_room
from hearwhere.train.scenes.sounds import gain, unit
from hearwhere.train.scenes.training import source_place

_LEAD_STEPS, _EARLY_STEPS, _STEPS = 8, 3, 16
_COUNT = _STEPS * STEP_SAMPLES


@click.command(help=__doc__)
@speech_option
@click.option("--sounds", type=PATH, required=True, help="A folder made by `edge-train sounds`.")
@click.option("--model", type=PATH)
@click.option("--rooms", default=100)
@seed_option
def main(speech: Path, sounds: Path, model: Path | None, rooms: int, seed: int) -> None:
    rng, method = np.random.default_rng(seed), any_array_method("direct-path", model)
    speakers, library = speech_corpus(speech, "held-out"), sound_library(sounds, "held-out")
    kinds: dict[str, Callable[[], Floats]] = {
        "English": lambda: _from_onset(rng, speakers),
        "other languages": lambda: _from_onset(rng, library.voice),
        "music": lambda: _from_onset(rng, library.music),
        "animals": lambda: library.animal.whole(rng)[:_COUNT],
        "impacts": lambda: library.impact.whole(rng)[:_COUNT],
    }
    sounds_by_kind = {kind: [make() for _ in range(rooms)] for kind, make in kinds.items()}
    verdicts = defaultdict(list)
    for index in range(rooms):
        room = random_room(rng)
        centre = room.random_place(rng, 0.4)
        centre[2] = 1.0
        mics = ring(4, 0.032) + centre
        responses = room.responses(source_place(rng, room, centre, False, 9), mics)
        for kind, own in sounds_by_kind.items():
            dry = np.pad(own[index], (_LEAD_STEPS * STEP_SAMPLES, _COUNT - len(own[index])))
            audio = unit(convolve(dry, responses))
            audio += rng.standard_normal(audio.shape) * gain(-rng.uniform(10, 40))
            verdicts[kind].append(list(_verdicts(method, mics, 0.03 * audio)))
    click.echo("| taken for a voice | in the first 0.2 s | in 1 s |\n| --- | --- | --- |")
    for kind, own in verdicts.items():
        early, whole = np.mean(own, axis=0)
        click.echo(f"| {kind} | {early:.0%} | {whole:.0%} |")


def _from_onset(rng: np.random.Generator, corpus: Corpus) -> Floats:
    """An excerpt, from where it is first loud."""
    sound = corpus.excerpt(rng, 2 * _COUNT / RATE_HZ)
    start = max(int(np.argmax(np.abs(sound[:_COUNT]) > 1)) - 160, 0)
    return sound[start:][:_COUNT] * np.minimum(np.arange(_COUNT) / 160, 1)


def _verdicts(method: Method, mics: Floats, audio: Floats) -> Iterator[bool]:
    """For the strongest peak of the first steps, and then of all."""
    estimator = array_estimator(method, mics)
    steps = np.split(audio, _LEAD_STEPS + _STEPS, axis=1)
    heard = [stamped(estimator.estimate(samples.copy()), n) for n, samples in enumerate(steps)]
    for count in (_EARLY_STEPS, _STEPS):
        pool = joined(heard[_LEAD_STEPS:][:count])
        peaks = find_peaks(estimator.grid, pool, method.errors, count) if len(pool.scores) else []
        yield bool(peaks) and is_voice(peaks[0])


if __name__ == "__main__":
    main()
