"""Recordings of one talker each, and choices of their frames."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Complexes, Floats, Ints
from hearwhere.edge.features.place_map import FRAME
from hearwhere.edge.features.stft import Stft
from hearwhere.train.shards import simulate_shards
from hearwhere.train.sslide.site import Scenes

Clips = tuple[Path, ...]  # shards of `clip_rows`


def clip_rows(audio: Floats, places: Floats) -> np.ndarray:
    """Audio (clip, mic, sample) at about unit RMS, and places (clip, 3), as rows of a shard."""
    rows = np.zeros(len(audio), [("audio", np.float16, audio.shape[1:]), ("place", np.float32, 3)])
    rows["audio"], rows["place"] = audio, places
    return rows


def simulate_clips(work: Path, name: str, scenes: Scenes, count: int, seed: int) -> Clips:
    """Sets with one name and seed have the same places and speech."""
    shards = simulate_shards(
        work,
        name,
        functools.partial(_clip, scenes),
        count=count,
        seed=seed,
        depends_on=scenes,
        bytes_each=2 * len(scenes.site.rig.mics) * scenes.frames * FRAME,
        per_shard=10,
    )
    return tuple(shards)


def _clip(scenes: Scenes, rng: np.random.Generator) -> np.ndarray:
    audio, place = scenes.hear(rng)
    return clip_rows(audio[None], place[None])


@dataclass(frozen=True, eq=False)
class Frames:
    """Some frames of some clips, numbered through all clips in order."""

    clips: Clips
    numbers: Ints  # ascending

    def by_clip(self) -> Iterator[tuple[Floats, Floats]]:
        """For each clip that has any: its chosen frames end to end (mic, sample), and its place."""
        first = 0
        for path in self.clips:
            for row in np.load(path, mmap_mode="r"):
                frames = row["audio"].reshape(len(row["audio"]), -1, FRAME)
                start, end = np.searchsorted(self.numbers, [first, first + frames.shape[1]])
                if end > start:
                    chosen = frames[:, self.numbers[start:end] - first].reshape(len(frames), -1)
                    yield np.ascontiguousarray(chosen, np.float32), np.array(row["place"])
                first += frames.shape[1]


def frame_places(clips: Clips) -> Floats:
    """(frame, 3): the talker's place in every frame."""
    shards = [np.load(path, mmap_mode="r") for path in clips]
    frames = shards[0]["audio"].shape[2] // FRAME
    return np.repeat(np.concatenate([shard["place"] for shard in shards]), frames, axis=0)


def split(clips: Clips, by: str, shares: tuple[float, ...], seed: int) -> list[Frames]:
    """Deal out frames `by` "frame" or "position". Each share gets at least one."""
    places = frame_places(clips)
    groups = np.arange(len(places))
    if by == "position":
        groups = np.unique(places, axis=0, return_inverse=True)[1].ravel()
    order = np.random.default_rng(seed).permutation(groups.max() + 1)
    sizes = [max(1, round(share * len(order))) for share in shares[1:]]
    hands = np.split(order, np.cumsum([len(order) - sum(sizes), *sizes[:-1]]))
    return [Frames(clips, np.flatnonzero(np.isin(groups, hand))) for hand in hands]


def step_spectra(audio: Floats) -> list[Complexes]:
    """The runtime's spectra for each step; the last one's spare frames are zero."""
    stft, starts = Stft(len(audio), FRAME, FRAME), range(0, audio.shape[1], STEP_SAMPLES)
    return [stft(np.ascontiguousarray(audio[:, at : at + STEP_SAMPLES])) for at in starts]
