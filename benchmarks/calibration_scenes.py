"""Simulated calibration recordings, with the truth behind each.

Responses are image sources for their first 60 ms and a diffuse tail from there on. Microphones
differ by 1 dB and 2 us, with ripple, and the room has a diffuse background and sensor noise.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
import soxr
from scipy.signal import fftconvolve, lfilter

from hearwhere.calibration.stances import guided_stances
from hearwhere.edge.conventions import RATE_HZ
from hearwhere.edge.rig.load import build_rig, rotation
from hearwhere.edge.rig.shape import distances
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.arrays import mismatch
from hearwhere.train.scenes.room import Room

LINE = {"ula": {"count": 4, "spacing": 0.026}}
SQUARE = {"mics": [[-0.032, 0, 0], [0, -0.032, 0], [0.032, 0, 0], [0, 0.032, 0]]}
SIZE = (8.0, 5.0, 3.0)
_EARLY = round(0.06 * RATE_HZ)


@dataclass
class Scene:
    """A recording (channel, sample), the rig file that made it, and the one that the user has."""

    audio: np.ndarray
    truth: dict
    sketch: dict


class Site:
    """One rig in one room, with one set of imperfect microphones."""

    def __init__(self, rng, tables, rt60_s, origin=(0, 0, 0)):
        self.rng, self.rig, self.origin = rng, build_rig(tables), np.array(origin)
        self.room = Room(SIZE, rt60_s, self.rig.speed_of_sound, max_order=12)
        self._mismatch_seed = rng.integers(1 << 30)
        self._field = _diffuse(rng, self.rig.mics, 4 * RATE_HZ)

    def responses(self, place, mics=None):
        mics = self.rig.mics if mics is None else mics
        early = self.room.responses(place + self.origin, mics + self.origin)
        time = np.arange(round(0.7 * self.room.rt60_s * RATE_HZ))
        decay = 10 ** (-3 * (time - _EARLY) / RATE_HZ / self.room.rt60_s)
        matched = slice(_EARLY - 320, _EARLY)
        level = np.sqrt(np.mean(early[:, matched] ** 2) / np.mean(decay[matched] ** 2))
        start = self.rng.integers(2 * RATE_HZ)
        whole = (self._field[:, start : start + len(time)] * decay * level).astype(np.float32)
        whole[:, :_EARLY] = early[:, :_EARLY]
        return mismatch(np.random.default_rng(self._mismatch_seed), whole)

    def record(self, pieces, snr_db):
        """`pieces` of (start in seconds, dry sound, responses), over noise `snr_db` below them."""
        count = round((pieces[-1][0] + 1) * RATE_HZ) + len(pieces[-1][1])
        audio, levels = np.zeros((len(self.rig.mics), count), np.float32), []
        for start_s, dry, responses in pieces:
            heard = fftconvolve(dry[None].astype(np.float32), responses, axes=1)
            piece = audio[:, round(start_s * RATE_HZ) :][:, : heard.shape[1]]
            piece += heard[:, : piece.shape[1]]
            levels.append(heard[:, : len(dry)].std())
        noise = sounds.diffuse_noise(self.rng, self.rig.mics, 7 * RATE_HZ)
        noise += 0.3 * self.rng.standard_normal(noise.shape, np.float32)
        noise *= np.median(levels) * sounds.gain(-snr_db)
        audio += np.tile(noise, count // noise.shape[1] + 1)[:, :count]
        return audio * (0.7 / np.abs(audio).max())

    def claps(self, responses):
        """One clap through each, about 1.3 s apart. The noise is 25 dB below their first 0.1 s."""
        starts = np.cumsum(self.rng.uniform(0.9, 1.7, len(responses)))
        return self.record(
            [(t, clap(self.rng), r) for t, r in zip(starts, responses, strict=True)], 25
        )

    def speech(self, responses, corpus, seconds=1.8):
        """A sentence through each, 25 dB over the noise."""
        fade = np.minimum(1, np.hanning(round(seconds * RATE_HZ)) * 300)
        talk = [corpus.excerpt(self.rng, seconds) * fade for _ in responses]
        return self.record([(0.5 + 2 * n, talk[n], r) for n, r in enumerate(responses)], 25)


def clap(rng):
    """A burst of noise that dies in 1 to 15 ms; half ring at the pitch of cupped hands."""
    burst = sounds.clap(rng, RATE_HZ // 10)
    if rng.random() < 0.5:
        pole = 0.8 * np.exp(2j * np.pi * rng.uniform(800, 2500) / RATE_HZ)
        burst = sounds.unit(lfilter([1], np.poly([pole, pole.conjugate()]).real, burst))
    return burst * sounds.gain(rng.normal(0, 3))


def _diffuse(rng, mics, count):
    spectra = scipy.fft.rfft(rng.standard_normal((len(mics), count), np.float32))
    for band in np.array_split(np.arange(spectra.shape[1]), 64):
        coherence = np.sinc(band.mean() * RATE_HZ / count * distances(mics) / 171.5)
        values, vectors = np.linalg.eigh(coherence)
        spectra[:, band] = (vectors * np.sqrt(np.abs(values))) @ vectors.T @ spectra[:, band]
    return scipy.fft.irfft(spectra)


def on_own_devices(tables):
    return {**tables, "array": [{**a, "device": a["name"]} for a in tables["array"]]}


def on_one_device(tables):
    return {**tables, "array": [{**a, "device": "hw:0"} for a in tables["array"]]}


def unsynchronized(rng, audio, width=4):
    """Each board starts up to 0.3 s late, and its clock is up to 80 ppm off."""
    boards = []
    for first in range(0, len(audio), width):
        frames = np.ascontiguousarray(audio[first : first + width, rng.integers(4800) :].T)
        boards.append(soxr.resample(frames, RATE_HZ, RATE_HZ * (1 + rng.uniform(-8e-5, 8e-5))).T)
    return np.vstack([board[:, : min(b.shape[1] for b in boards)] for board in boards])


def one_late(audio, board, seconds, width=4):
    """The recording with one board's channels delayed."""
    rows, size = slice(board * width, (board + 1) * width), scipy.fft.next_fast_len(audio.shape[1])
    turns = np.exp(-2j * np.pi * scipy.fft.rfftfreq(size, 1 / RATE_HZ) * seconds)
    late = audio.copy()
    late[rows] = scipy.fft.irfft(scipy.fft.rfft(audio[rows], size) * turns, size)[:, : len(late.T)]
    return late


def sketched(rng, tables, metres, degrees=10):
    arrays = []
    for array in tables["array"]:
        shift = rotation(rng.uniform(0, 360))[0] * metres * np.sqrt(rng.random())
        position = (array["position"] + shift).tolist()
        yaw_deg = array["yaw_deg"] + rng.uniform(-degrees, degrees)
        arrays.append({**array, "position": position, "yaw_deg": yaw_deg})
    return {**tables, "array": arrays}


def _centre(rng):
    return np.array([4.0, 2.5, 0]) + rng.uniform(-0.1, 0.1, 3) * [8, 1, 0]


def line_ends(rng, rt60_s, too_high_m=0.0):
    """Five claps 2 m from each end, aimed to 10 cm, at a line whose gaps are up to 2 mm off."""
    along = np.cumsum([0, *(0.026 + rng.uniform(-0.002, 0.002, 3))])
    mics = [[0, y, 0] for y in (along - along.mean()).tolist()]
    pose = {"position": [0, 0, rng.uniform(0.8, 1.5)], "yaw_deg": rng.uniform(0, 360)}
    truth = {"array": [{"mics": mics, **pose}]}
    site, turn = Site(rng, truth, rt60_s, _centre(rng)), rotation(pose["yaw_deg"])
    aims = np.outer(np.repeat([2, -2], 5), [0, 1, 0]) + rng.normal(0, 0.1, (10, 3)).clip(-0.3, 0.3)
    places = aims @ turn.T + pose["position"] + [0, 0, too_high_m]
    audio = site.claps([site.responses(place) for place in places])
    return Scene(audio, truth, {"array": [{**LINE, **pose}]})


def around_board(rng, rt60_s):
    """Sixteen claps 1.5 m from a square board whose microphones are up to 1.5 mm off."""
    mics = SQUARE["mics"] + rng.uniform(-0.0015, 0.0015, (4, 3)) * [1, 1, 0]
    pose = {"position": [0, 0, rng.uniform(0.8, 1.5)]}
    truth = {"array": [{"mics": mics.tolist(), **pose}]}
    site = Site(rng, truth, rt60_s, _centre(rng))
    places = [
        1.5 * rotation(angle)[0] + pose["position"] + rng.normal(0, 0.1, 3)
        for angle in np.arange(16) * 22.5
    ]
    audio = site.claps([site.responses(place) for place in places])
    return Scene(audio, truth, {"array": [{**SQUARE, **pose}]})


def guided_claps(site, stated=None, misjudged_m=0.25):
    """The claps that `channels` asks for, at the heights of the `stated` rig if there is one."""
    places = []
    for asked, told in zip(
        guided_stances(site.rig), guided_stances(stated or site.rig), strict=True
    ):
        stance = np.append(asked.place[:2], told.place[2]) + site.rng.normal(0, misjudged_m, 3)
        stance = np.clip(stance, 0.3 - site.origin, np.array(SIZE) - 0.3 - site.origin)
        places += list(stance + site.rng.normal(0, 0.04, (asked.claps, 3)))
    return site.claps([site.responses(place) for place in places])


def guided(rng, rt60_s, array=LINE):
    """`guided_claps` at one array."""
    truth = {"array": [{**array, "position": [0, 0, rng.uniform(0.8, 1.5)]}]}
    return Scene(guided_claps(Site(rng, truth, rt60_s, _centre(rng))), truth, truth)


def boards_in_room(rng, rt60_s, skew_deg=10, out_m=(0.1, 0.4), board=LINE):
    """Three boards `out_m` from three walls, within `skew_deg` of facing inwards."""
    out, along = rng.uniform(*out_m, 3), rng.uniform(-0.5, 0.5, 3)
    skews = rng.uniform(-skew_deg, skew_deg, 3)
    poses = {
        "west": (out[0], 2.5 + along[0], 0),
        "south": (4 + along[1], out[1], 90),
        "east": (8 - out[2], 2.5 + along[2], 180),
    }
    arrays = [
        {"name": name, **board, "position": [x, y, 1.5], "yaw_deg": yaw + skew}
        for (name, (x, y, yaw)), skew in zip(poses.items(), skews, strict=True)
    ]
    truth = {"array": arrays, "area": {"x": [0, 8], "y": [0, 5]}}
    return Site(rng, truth, rt60_s), truth, sketched(rng, truth, 0.3)


def scattered(rng, count, height_m):
    """Places in the room, at one person's height give or take 8 cm."""
    flat = rng.uniform([0.8, 0.8], [7.2, 4.5], (count, 2))
    return np.column_stack([flat, rng.normal(height_m, 0.08, count)])


def scattered_claps(site):
    """The 30 claps that `geometry` asks for in a room."""
    places = scattered(site.rng, 30, site.rng.uniform(1.1, 1.5))
    return site.claps([site.responses(place) for place in places])


def robot(rng, rt60_s, count):
    """`count` lines 20 to 60 cm apart on one clock, facing outwards, and 30 claps around them."""
    radius = rng.uniform(0.2, 0.6) / 2 / np.sin(np.pi / count)
    angles = [45, -45] if count == 2 else [0, 120, -120]
    spots = [90, -90] if count == 2 else angles
    arrays = [
        {
            "name": f"a{n}",
            **LINE,
            "position": [*(radius * rotation(spot)[:2, 0]).tolist(), 0.8],
            "yaw_deg": angle + rng.uniform(-10, 10),
        }
        for n, (spot, angle) in enumerate(zip(spots, angles, strict=True))
    ]
    truth = {"array": arrays}
    site, height_m = Site(rng, truth, rt60_s, _centre(rng)), rng.uniform(1.1, 1.5)
    places = [
        rng.uniform(1, 2.2) * rotation(rng.uniform(0, 360))[0] + [0, 0, rng.normal(height_m, 0.08)]
        for _ in range(30)
    ]
    audio = site.claps([site.responses(place) for place in places])
    return Scene(audio, truth, sketched(rng, truth, 0.04))


def drive(rng, rt60_s, corpus, spin=False, beside=False):
    """A figure of eight in 60 s, round a talking loudspeaker or `beside` it, and drifting poses."""
    array = {"name": "front", **LINE, "position": [0.2, 0, 0.6], "yaw_deg": rng.uniform(-15, 15)}
    site = Site(rng, {"array": [array]}, rt60_s, (3.5, 2.5, 0))
    (near, far), aside = ((2.7, 3.5), 1.5) if beside or spin else ((0.9, 1.4), 0.3)
    speaker = rng.uniform([near, -aside, 0.6], [far, aside, 1.4])
    time = np.arange(0, 60.01, 0.25)
    phase = 2 * np.pi * time / 60
    path = np.column_stack([2 * np.sin(phase), 1.2 * np.sin(2 * phase)]) * (not spin)
    yaws = 2 * phase if spin else np.unwrap(np.arctan2(2.4 * np.cos(2 * phase), 2 * np.cos(phase)))
    talk = np.concatenate([corpus.excerpt(rng, 6) for _ in range(11)])
    pieces, fade = [], np.bartlett(RATE_HZ // 2)
    for t, (x, y), yaw in zip(time[1:], path[1:], yaws[1:], strict=True):
        mics = site.rig.mics @ rotation(np.degrees(yaw)).T + [x, y, 0]
        dry = talk[round((t - 0.25) * RATE_HZ) :][: len(fade)] * fade
        pieces.append((t - 0.25, dry, site.responses(speaker, mics)))
    # Odometry: 1% off in distance, and a heading that wanders by 1.5 degrees in the minute.
    wander = np.cumsum(rng.normal(0, np.radians(1.5) / np.sqrt(len(time)), len(time)))
    moves = np.diff(path @ [1, 1j], prepend=0) * np.exp(1j * wander) * rng.normal(1, 0.01)
    logged = np.cumsum(moves)
    poses = np.column_stack([time, logged.real, logged.imag, np.degrees(yaws + wander)])
    scene = Scene(site.record(pieces, 25), {"array": [array]}, {"array": [{**array, "yaw_deg": 0}]})
    return scene, poses
