"""Claps in a room of six mirrors, from first principles, and running `edge-calibrate` on them."""

import json

import numpy as np
import tomli
import tomli_w
from commands import command
from physics import RATE, hiss, propagate, save_audio, save_rig

from hearwhere.calibration.rig_file import calibrated
from hearwhere.edge.rig.load import build_rig, rotation

LINE = {"ula": {"count": 4, "spacing": 0.026}}
UNEVEN = {"mics": [[0, y, 0] for y in (-0.0385, -0.0140, 0.0135, 0.0390)]}
ENDS = [[0.05, 2 * end, 0.03] for end in (1, -1) * 4]
GUIDED = np.repeat([[1.5, 0.1, 0], [-0.1, 1.5, 0], [0.2, -1.5, 0]], 2, axis=0)
POSES = {"west": (0.3, 2.5, 5), "south": (4, 0.3, 84), "east": (7.7, 2.2, 187)}
WALLS = np.array([[-4.0, -4.0, -1.5], [10.0, 7.0, 3.0]])


def claps(tables, places, seed=0, rate=RATE, every_s=0.4, hardware=None, walls=WALLS):
    """What a rig records (channel, sample) of one clap at each place, on a steady beat."""
    rig, rng = build_rig(tables), np.random.default_rng(seed)
    time, pieces = np.arange(round(every_s * rate)) / rate, []
    for place in np.asarray(places, float):
        burst = (
            rng.standard_normal(len(time)) * np.exp(-np.abs(time - 0.13) / 0.004) * (time > 0.13)
        )
        images = [place] + [
            np.where(np.arange(3) == k, 2 * w - place, place) for w in walls for k in range(3)
        ]
        ranges = [np.linalg.norm(rig.mics - image, axis=1).min() for image in images]
        pieces.append(
            sum(
                propagate(burst, image, rig.mics, rate, rig.speed_of_sound)
                * (0.6 if n else 1)
                / far
                for n, (image, far) in enumerate(zip(images, ranges, strict=True))
            )
        )
    heard = np.hstack([*pieces, np.zeros_like(pieces[0])])
    heard = 0.5 * heard / np.abs(heard).max()
    audio = np.zeros((rig.width, heard.shape[1]), np.float32)
    audio[rig.columns] = (hardware or np.asarray)(heard) + hiss(heard.shape)
    return audio


def late(audio, microseconds, rate=RATE):
    """Each channel delayed."""
    frequencies = np.fft.rfftfreq(audio.shape[1], 1 / rate)
    turns = np.exp(-2e-6j * np.pi * np.outer(microseconds, frequencies))
    return np.fft.irfft(np.fft.rfft(audio) * turns, audio.shape[1])


def room(apart=True, wrong=False):
    """Three lines at the walls. A `wrong` rig has them as a rough sketch would."""
    errors = np.array([[0.2, -0.15, 8], [-0.1, 0.25, -9], [-0.2, 0.1, 6]]) * wrong
    arrays = []
    for name, (x, y, yaw) in zip(POSES, (list(POSES.values()) + errors).tolist(), strict=True):
        arrays.append({"name": name, **LINE, "position": [x, y, 1.4], "yaw_deg": yaw})
        arrays[-1] |= {"device": name} if apart else {}
    return {"array": arrays}


def scattered(count, seed=0):
    return np.random.default_rng(seed).uniform([1, 1, 1.3], [7, 4.5, 1.5], (count, 3))


def pose_errors(tables, truth, align=True):
    """The worst array's error in metres and in degrees, after aligning the whole rig."""
    ours, true = (build_rig(own).arrays for own in (tables, truth))
    spots, true_spots = (np.array([a.centre for a in own]) @ [1, 1j, 0] for own in (ours, true))
    turn = 0.0
    if align:
        spots, true_spots = spots - spots.mean(), true_spots - true_spots.mean()
        turn = np.angle(np.vdot(spots, true_spots))
    yaws = [
        np.arcsin((rotation(np.degrees(turn)) @ a.rig_from_array @ b.rig_from_array.T)[1, 0])
        for a, b in zip(ours, true, strict=True)
    ]
    return np.abs(spots * np.exp(1j * turn) - true_spots).max(), np.degrees(np.abs(yaws).max())


def solved(calibrate, tables, audio, *arguments):
    """The outcome, and the tables of the rig file that it gives."""
    outcome = calibrate(build_rig(tables), np.asarray(audio, np.float32), *arguments)
    return outcome, tomli.loads(calibrated(tomli_w.dumps(tables), outcome)[0])


def calibrate(folder, name, tables, audio, *options, rate=RATE):
    """Run a command on files; gives the finished process, and the JSON report if there is one."""
    rig = tables if not isinstance(tables, dict) else save_rig(folder, tables)
    recording = [] if audio is None else [save_audio(folder, audio, rate=rate)]
    out = [] if name == "verify" else ["--out", folder / "new.toml"]
    done = command("edge-calibrate", name, rig, *recording, *out, *options, cwd=folder)
    report = folder / "new-report.json"
    return done, json.loads(report.read_text()) if report.exists() else None
