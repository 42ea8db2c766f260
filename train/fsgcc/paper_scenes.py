"""The simulated set-up of section 4.2 of the CNN FS-GCC paper."""

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Complexes, Floats
from hearwhere.edge.features.fsgcc import Bands
from hearwhere.edge.features.gcc import phat
from hearwhere.edge.features.stft import Stft
from hearwhere.train.fsgcc.training import make_examples
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import Room
from hearwhere.train.scenes.sounds import with_sensor_noise

RATE_HZ, SPEED_OF_SOUND = 44_100, 343.0
# The paper gives no spacing. The lags are those of half a metre, and half an envelope more.
SPACING_M = 0.5
BANDS = Bands(frame=2048, width=128, hop=29, count=32, columns=160)
SIZES = ((6.0, 7.0, 3.0), (9.0, 8.0, 4.0))  # the first is the training room
KEPT_FRAMES = 8  # of each training set-up; the paper uses one
CLIP_STEPS = 90  # 2.09 s, which hold the paper's 177 frames

_HOP, _HEIGHT_M = 512, 1.25
_TRAINING_ORDER = 48  # all reflections of the first 0.37 s; tests have them all


def random_pairs(rng: np.random.Generator, count: int) -> Floats:
    """(pair, 2, 3): level pairs in the training room."""
    centres = np.array([random_source(rng) for _ in range(count)])
    angles = rng.uniform(0, 2 * np.pi, count)
    arms = SPACING_M / 2 * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    return np.stack([centres - arms, centres + arms], axis=1)


def random_source(rng: np.random.Generator) -> Floats:
    """A point in the paper's plane, half a metre or more from the training room's walls."""
    return np.append(Room(SIZES[0], 0).random_place(rng, 0.5)[:2], _HEIGHT_M)


def true_delay(source: Floats, mics: Floats) -> float:
    """Equation 3, before it is rounded."""
    first, second = np.linalg.norm(mics - source, axis=1)
    return float((first - second) * RATE_HZ / SPEED_OF_SOUND)


def clip(rng: np.random.Generator, speech: Corpus, steps: int = CLIP_STEPS) -> Floats:
    """Dry speech."""
    return speech.excerpt(rng, steps * STEP_SAMPLES / RATE_HZ, RATE_HZ)


def cross_spectra(audio: Floats) -> Complexes:
    """(frame, bin): equation 4 for each whole frame of a pair's audio (2, sample)."""
    stft = Stft(2, BANDS.frame, _HOP)
    steps = np.split(audio, audio.shape[1] // STEP_SAMPLES, axis=1)
    spectra = np.hstack([stft(np.ascontiguousarray(samples)) for samples in steps])
    return phat(spectra, np.array([[0, 1]]), 1)[0, BANDS.frame // _HOP - 1 :]


def source_examples(rng: np.random.Generator, pairs: Floats, speech: Corpus) -> np.ndarray:
    """One source at each of `pairs`, with a T60 and an SNR for each: random frames."""
    source, rows = random_source(rng), []
    for mics in pairs:
        room = Room(
            SIZES[0],
            rng.uniform(0.2, 1),
            SPEED_OF_SOUND,
            max_order=_TRAINING_ORDER,
            rate_hz=RATE_HZ,
        )
        heard = room.hear(clip(rng, speech), source, mics)
        cross = cross_spectra(with_sensor_noise(rng, heard, rng.uniform(-10, 20)))
        inputs = np.abs(BANDS.matrices(rng.permutation(cross)[:KEPT_FRAMES]))[:, None]
        rows.append(make_examples(inputs, 1.0, BANDS.envelopes(np.array(true_delay(source, mics)))))
    return np.concatenate(rows)
