"""Examples for the voice network. It hears one microphone, so statistical rooms will do."""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats
from hearwhere.edge.features import voice
from hearwhere.edge.features.direct_path import BINS, FRAME, FRAMES, HOP, STEERED_BINS
from hearwhere.edge.features.steering import EDGE_BINS
from hearwhere.edge.jit import kernel
from hearwhere.train.scenes import signals, sounds
from hearwhere.train.scenes.arrays import clipped, narrowband
from hearwhere.train.scenes.room import convolve, statistical_response
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.scenes.sounds import gain, unit
from hearwhere.train.scenes.training import Robot

VOICE_STEPS = 24
_LEAD = 3 * STEP_SAMPLES  # so that a sound's echoes may already be in the room
_COUNT = VOICE_STEPS * STEP_SAMPLES + HOP
_CLEAR = 25.0  # a bin this far over the noise floor is not there by chance
_WINDOW = np.hanning(FRAME + 1)[:-1].astype(np.float32)

VOICE_EXAMPLE = np.dtype(
    [
        ("heard", np.int8, (VOICE_STEPS, voice.BANDS, voice.HEARD)),  # times 127
        # These two are times 255. The second is how many of a bin's frames may be steered.
        ("shares", np.uint8, (VOICE_STEPS, voice.BANDS, voice.ANSWERS)),
        ("weights", np.uint8, (VOICE_STEPS, voice.BANDS, voice.ANSWERS)),
    ]
)


def voice_example(
    rng: np.random.Generator, recordings: Recordings, robots: Sequence[Robot] = ()
) -> np.ndarray:
    """One row: a voice, another sound, or both, and often the noise of one of `robots`."""
    count, kind = _LEAD + _COUNT, rng.choice(3, p=[0.22, 0.28, 0.5])
    rt60_s = rng.uniform(0.1, 0.9) * (rng.random() < 0.95)
    spoken, rest = np.zeros((2, count), np.float32)
    if kind != 1:
        for _ in range(1 + (rng.random() < 0.15)):
            spoken += _heard(rng, signals.voice(rng, count, recordings), rt60_s)
    if kind != 0:
        rest += _heard(rng, signals.non_voice(rng, count, recordings), rt60_s)
        rest *= gain(rng.uniform(-12, 8))
    if robots and rng.random() < 0.3:
        noise = robots[int(rng.integers(len(robots)))].excerpt(rng, count)
        rest *= rng.random() < 0.3
        rest += noise[rng.integers(len(noise))] * gain(rng.uniform(-15, 5))
    if rng.random() < 0.5:
        rest += sounds.hiss(rng, count) * gain(-rng.uniform(3, 40))
    snr_db = rng.uniform(2, 20) if rng.random() < 0.2 else rng.uniform(20, 60)
    rest += rng.standard_normal(count, np.float32) * gain(-snr_db)
    mixed = (spoken + rest)[-_COUNT:]
    if rng.random() < 0.08:
        mixed = clipped(rng, mixed)
    if rng.random() < 0.05:
        mixed = narrowband(mixed[None])[0]
    return _example(mixed, spoken[-_COUNT:], rest[-_COUNT:])


def _heard(rng: np.random.Generator, dry: Floats, rt60_s: float) -> Floats:
    """Through a room, at times from a small loudspeaker, and often starting out of silence."""
    if rng.random() < 0.15:
        dry = signals.band_limited(dry, rng.uniform(100, 500), rng.uniform(3000, 7500), 4)
    if rng.random() < 0.5:
        start = int(rng.integers(_LEAD, len(dry) - 6 * STEP_SAMPLES))
        fade = np.minimum(np.arange(len(dry) - start) / (rng.uniform(0.002, 0.03) * RATE_HZ), 1)
        dry = np.pad(dry[: len(fade)] * fade, (start, 0))
    return unit(convolve(dry, statistical_response(rng, rt60_s)[None])[0])


def _example(mixed: Floats, spoken: Floats, rest: Floats) -> np.ndarray:
    frames = np.lib.stride_tricks.sliding_window_view([mixed, spoken, rest], FRAME, axis=1)
    spectra = scipy.fft.rfft(frames[:, ::HOP] * _WINDOW)[..., :BINS]
    steps = spectra[0].reshape(VOICE_STEPS, 1, FRAMES, BINS)
    row, front = np.zeros(1, VOICE_EXAMPLE), voice.VoiceFeatures()
    for step, stft in enumerate(np.stack([steps.real, steps.imag], axis=1)):
        voice.describe(stft, *front.state)
        row["heard"][0, step] = np.rint(127 * front.inputs[:, : voice.HEARD])
    power = np.square(np.abs(spectra[..., EDGE_BINS:-EDGE_BINS]))
    floor = power[0].reshape(VOICE_STEPS, FRAMES, -1).mean(axis=1).min(axis=0)
    above = np.clip(power[0] / (_CLEAR * floor + 1e-20), 0, 1) ** 1.5
    weights = (above * _onset_weights(np.sqrt(np.sqrt(power[0])))).reshape(VOICE_STEPS, -1)
    least = np.partition(weights, -2 * STEERED_BINS, axis=1)[:, -2 * STEERED_BINS, None]
    weights = (weights * np.where(weights < least, 0.2, 1)).reshape(power[0].shape)
    shares = power[1] / (power[1] + power[2] + 1e-20)
    row["shares"] = np.rint(255 * _by_band(shares * weights) / (_by_band(weights) + 1e-20))
    row["weights"] = np.rint(255 * _by_band(weights))
    return row


def _by_band(values: Floats) -> Floats:
    """From (frame, bin) to the layout of the network's answers, by the mean of each row."""
    split = values.reshape(VOICE_STEPS, voice.ROWS, -1, voice.BANDS, voice.BINS_A_BAND)
    return np.asarray(split.mean(axis=2).swapaxes(1, 2).reshape(VOICE_STEPS, voice.BANDS, -1))


@kernel
def _onset_weights(levels: Floats) -> Floats:
    """From 0 to 1, as a bin rises over its decaying peak: about what the other network picks."""
    weights, peak = np.empty_like(levels), levels[0].copy()
    for frame in range(len(levels)):
        for k in range(levels.shape[1]):
            level = levels[frame, k]
            weights[frame, k] = 1 / (
                1 + np.exp(2 - 16 * (level - peak[k]) / (level + peak[k] + 1e-20))
            )
            peak[k] = max(level, 0.98 * peak[k])
    return weights
