"""Shoebox rooms, simulated with pyroomacoustics' image sources."""

from dataclasses import dataclass, replace

import numpy as np
import pyroomacoustics as pra
from scipy.signal import fftconvolve

from hearwhere.edge.conventions import RATE_HZ, Floats

_WALLS = ("west", "east", "south", "north", "floor", "ceiling")


@dataclass(frozen=True)
class Room:
    """A room with one corner at the origin. `rt60_s` is nominal, by Sabine's formula."""

    size: tuple[float, float, float]
    rt60_s: float
    speed_of_sound: float = 343.0
    wall_factors: tuple[float, ...] = (1.0,) * 6  # each wall's absorption over the mean
    max_order: int | None = None  # fewer reflections than the decay needs, for speed
    scatter_m: float = 0.0  # random shift of each image, which breaks up a bare box's flutter
    rate_hz: int = RATE_HZ

    def anechoic(self) -> "Room":
        """The same room with only the direct path."""
        return replace(self, max_order=0)

    def responses(self, source: Floats, mics: Floats) -> Floats:
        """Impulse responses (mic, sample), all late by 40 samples of interpolation filter."""
        size = np.array(self.size)
        surface = 2 * size @ np.roll(size, 1)
        shortest_s = 24 * np.log(10) * size.prod() / (self.speed_of_sound * surface * 0.98)
        absorption, order = pra.inverse_sabine(
            max(self.rt60_s, shortest_s), size, self.speed_of_sound
        )
        walls = np.clip(absorption * np.array(self.wall_factors), 0.01, 0.99)
        pra.constants.set("num_threads", 1)  # scenes run side by side instead
        room = pra.ShoeBox(
            size,
            fs=self.rate_hz,
            materials=pra.make_materials(**dict(zip(_WALLS, walls.tolist(), strict=True))),
            max_order=order if self.max_order is None else min(order, self.max_order),
            use_rand_ism=self.scatter_m > 0,
            max_rand_disp=self.scatter_m,
        )
        room.set_sound_speed(self.speed_of_sound)
        room.add_source(source)
        room.add_microphone_array(mics.T)
        pra.random.seed(int(abs(source.sum()) * 1e6))
        room.compute_rir()
        responses = np.zeros((len(mics), max(len(heard[0]) for heard in room.rir)), np.float32)
        for row, heard in zip(responses, room.rir, strict=True):
            row[: len(heard[0])] = heard[0]
        return responses

    def hear(self, signal: Floats, source: Floats, mics: Floats) -> Floats:
        """What the microphones hear (mic, sample) while `signal` lasts."""
        return convolve(signal, self.responses(source, mics))

    def hear_moving(self, signal: Floats, sources: Floats, mics: Floats) -> Floats:
        """As `hear`, with sources (place, 3) and mics (place, mic, 3) at even times, end to end."""
        heard = np.zeros((mics.shape[1], len(signal)), np.float32)
        hop = len(signal) / (len(sources) - 1)
        for index, (source, places) in enumerate(zip(sources, mics, strict=True)):
            start, end = max(0, int((index - 1) * hop)), min(len(signal), int((index + 1) * hop))
            piece = signal[start:end] * (1 - np.abs(np.arange(start, end) / hop - index))
            if piece.any():
                echoed = fftconvolve(piece[None], self.responses(source, places), axes=1)
                heard[:, start : start + echoed.shape[1]] += echoed[:, : len(signal) - start]
        return heard

    def random_place(self, rng: np.random.Generator, margin_m: float = 0.3) -> Floats:
        """A point at least `margin_m` from every surface."""
        return np.asarray(rng.uniform(margin_m, np.array(self.size) - margin_m))

    def holds(self, points: Floats, margin_m: float = 0.0) -> bool:
        """Whether all `points` (..., 3) are inside."""
        return bool(((points > margin_m) & (points < np.array(self.size) - margin_m)).all())


def convolve(signal: Floats, responses: Floats) -> Floats:
    """`signal` through each of `responses` (mic, sample), cut to the signal's length."""
    heard = fftconvolve(signal[None].astype(np.float32), responses[:, : len(signal)], axes=1)
    return np.asarray(heard[:, : len(signal)], np.float32)


def random_room(rng: np.random.Generator) -> Room:
    """From an office to a hall, dry to very live."""
    width, depth = np.exp(rng.uniform(np.log(3), np.log(11), 2))
    unevenness = rng.uniform(0, 0.7) * (rng.random() < 0.7)
    factors = np.exp(unevenness * rng.standard_normal(6))
    return Room(
        size=(width, depth, rng.uniform(2.4, 4.5)),
        rt60_s=rng.uniform(0.15, 0.95),
        speed_of_sound=rng.normal(343, 1.5),
        wall_factors=tuple(factors / factors.mean()),
        max_order=int(rng.choice([32, 0, 1], p=[0.94, 0.04, 0.02])),  # some are out of doors
        scatter_m=rng.uniform(0, 0.1) * (rng.random() < 0.5),
    )


def statistical_response(rng: np.random.Generator, rt60_s: float) -> Floats:
    """One microphone's impulse response (sample,): the direct path, some echoes, then a decay."""
    time = np.arange(round(0.7 * rt60_s * RATE_HZ) + 1) / RATE_HZ
    density = np.minimum(0.003 + (time / rng.uniform(0.03, 0.15)) ** 2, 1)
    tail = rng.standard_normal(len(time)) * (rng.random(len(time)) < density) / np.sqrt(density)
    tail *= np.exp(-6.9 * time / (rt60_s + 1e-3)) * (time > 0.001)
    response = tail / (np.linalg.norm(tail) + 1e-12) * 10 ** (rng.uniform(-12, 12) / 20)
    response[0] = 1
    return np.asarray(response, np.float32)
