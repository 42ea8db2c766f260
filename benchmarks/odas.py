"""ODAS as a peer: a configuration for a rig with one array, file in and file out, and its tracks.

Classification is off, as is separation unless it is asked for. What is not varied has the value of
ODAS's ReSpeaker set-up.
"""

import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile
from pra import line_front

from hearwhere.edge.conventions import RATE_HZ, STEP_S, STEP_SAMPLES, Floats
from hearwhere.edge.rig.model import Rig

_HOP, _SLOTS = 128, 4
_DISCARD = {"type": "blackhole"}

odas_option = click.option(
    "--odas",
    "odaslive",
    type=click.Path(
        exists=True, dir_okay=False, executable=True, resolve_path=True, path_type=Path
    ),
    help="The odaslive program of an ODAS build.",
)


@dataclass(frozen=True)
class Setting:
    """The tracker's process noise, and the energies that it expects with and without a source."""

    sigma_q: float
    active: float
    inactive: float

    def __str__(self) -> str:
        return f"sigmaQ {self.sigma_q}, {self.active}/{self.inactive}"


SETTINGS = [Setting(q, *levels) for q in (0.001, 0.01) for levels in ((0.4, 0.25), (0.3, 0.15))]


def groups(rig: Rig, setting: Setting = SETTINGS[0]) -> dict[str, Any]:
    """A configuration, but for the names of its files."""
    return {
        "version": "2.1",
        "raw": {"fS": RATE_HZ, "hopSize": _HOP, "nBits": 16, "nChannels": rig.width},
        "mapping": {"map": (rig.columns + 1).tolist()},
        "general": {
            "epsilon": 1e-20,
            "size": {"hopSize": _HOP, "frameSize": 2 * _HOP},
            "samplerate": {"mu": RATE_HZ, "sigma2": 0.01},
            "speedofsound": {"mu": float(rig.speed_of_sound), "sigma2": 25.0},
            "nThetas": 181,
            "gainMin": 0.25,
            **_geometry(rig),
        },
        "sne": {"b": 3, "alphaS": 0.1, "L": 150, "delta": 3.0, "alphaD": 0.1},
        "ssl": {
            "nPots": 4,
            "nMatches": 10,
            "probMin": 0.5,
            "nRefinedLevels": 1,
            "interpRate": 4,
            "scans": [{"level": level, "delta": -1} for level in (2, 4)],
            "potential": {"format": "undefined", "interface": _DISCARD},
        },
        "sst": _tracker(setting),
        **_unused_stages(),
    }


def write_config(config: dict[str, Any], raw: Path, tracks: Path) -> Path:
    """Save `groups` beside `raw`, to read that file and write `tracks`."""
    source, sink = ({"type": "file", "path": str(path)} for path in (raw, tracks))
    config = config | {
        "raw": config["raw"] | {"interface": source},
        "sst": config["sst"] | {"tracked": {"format": "json", "interface": sink}},
    }
    path = raw.with_suffix(".cfg")
    path.write_text(_members(config), encoding="utf-8")
    return path


def track(odaslive: Path, config: dict[str, Any], recording: Path) -> Floats:
    """(step, slot, id/x/y/z/activity) at the end of each of our steps. An empty slot has id 0."""
    with tempfile.TemporaryDirectory() as folder:
        raw, tracks = Path(folder, "audio.raw"), Path(folder, "tracks.json")
        soundfile.read(recording, dtype="int16")[0].tofile(raw)
        command = [odaslive, "-s", "-c", write_config(config, raw, tracks)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        hops = json.loads("[" + tracks.read_text().replace("}\n{", "},{") + "]")
    stride = STEP_SAMPLES // _HOP
    keys = ("id", "x", "y", "z", "activity")
    return np.array(
        [[[slot[key] for key in keys] for slot in hop["src"]] for hop in hops[stride - 1 :: stride]]
    )


def separating(
    config: dict[str, Any], mode: str, separated: Path, filtered: Path
) -> dict[str, Any]:
    """`groups` with separation on, by `dds` or `dgss`, and with its shipped post-filter."""
    sss = config["sss"] | {"mode_sep": mode, "mode_pf": "ms", "gain_sep": 1.0, "gain_pf": 1.0}
    sss["dgss"] = {"mu": 0.01, "lambda": 0.5}
    sss["ms"] = {"alphaPmin": 0.07, "eta": 0.5, "alphaZ": 0.8, "thetaWin": 0.3, "alphaWin": 0.3}
    sss["ms"] |= {"maxAbsenceProb": 0.9, "Gmin": 0.01}
    sss["ms"] |= {"winSizeLocal": 3, "winSizeGlobal": 23, "winSizeFrame": 256}
    for name, path in (("separated", separated), ("postfiltered", filtered)):
        sss[name] = sss[name] | {"interface": {"type": "file", "path": str(path)}}
    return config | {"sss": sss}


def separate(odaslive: Path, config: dict[str, Any], mode: str, audio: Floats) -> Floats:
    """(separated/post-filtered, slot, sample) of a recording (channel, sample)."""
    with tempfile.TemporaryDirectory() as folder:
        raw, *outputs = (Path(folder, f"{name}.raw") for name in ("audio", "sep", "pf"))
        np.round(audio.T * 2**15).astype("<i2").tofile(raw)
        path = write_config(separating(config, mode, *outputs), raw, Path(os.devnull))
        done = subprocess.run([odaslive, "-s", "-c", path], stdout=subprocess.DEVNULL)
        if done.returncode == -signal.SIGSEGV:
            click.echo(f"ODAS crashed with {mode}, so that run counts as silence.", err=True)
            return np.zeros((2, _SLOTS, audio.shape[1]))
        done.check_returncode()
        found = np.array([np.fromfile(file, "<i2").reshape(-1, _SLOTS).T for file in outputs])
    return found / 2**15


def as_lines(tracks: Floats, rig: Rig, least_activity: float) -> list[dict[str, Any]]:
    """Tracks in the form of our output."""
    azimuths = np.arctan2(tracks[..., 2], tracks[..., 1])
    if (front := line_front(rig)) is not None:
        # Only the component along a line is measured, so height must not count against ODAS.
        along = tracks[..., 1:3] @ [-np.sin(front), np.cos(front)]
        azimuths = front + np.arcsin(np.clip(along, -1, 1))
    return [
        {
            "t": (step + 1) * STEP_S,
            "sources": [
                {"id": int(slot[0]), "active": slot[4] >= least_activity, "azimuth_deg": azimuth}
                for slot, azimuth in zip(slots, degrees, strict=True)
                if slot[0]
            ],
        }
        for step, (slots, degrees) in enumerate(
            zip(tracks.tolist(), np.degrees(azimuths).tolist(), strict=True)
        )
    ]


def _geometry(rig: Rig) -> dict[str, Any]:
    """A board searches the half above it; a line, as ODAS sets up its own, its level front half."""
    up, down = [0.0, 0.0, 1.0], [0.0, 0.0, -1.0]
    front = line_front(rig)
    if front is None:
        facing = {"direction": up, "angle": [80.0, 100.0]}
        filters = [facing]
    else:
        facing = {"direction": [np.cos(front), np.sin(front), 0.0], "angle": [90.0, 100.0]}
        filters = [{"direction": pole, "angle": [90.0, 95.0]} for pole in (up, down)]
    mics = (rig.mics - rig.mics.mean(axis=0)).tolist()
    return {
        "mics": [{"mu": mic, "sigma2": [0.0] * 9, **facing} for mic in mics],
        "spatialfilters": filters,
    }


def _tracker(setting: Setting) -> dict[str, Any]:
    motions = {"st": (2.0, 0.04, 0.5), "ve": (0.05, 0.2, 0.3), "ac": (0.5, 0.2, 0.2)}
    particle = {
        f"{motion}_{key}": value
        for motion, values in motions.items()
        for key, value in zip(("alpha", "beta", "ratio"), values, strict=True)
    }
    return {
        "mode": "kalman",
        "add": "dynamic",
        "active": [{"weight": 1.0, "mu": setting.active, "sigma2": 0.0025}],
        "inactive": [{"weight": 1.0, "mu": setting.inactive, "sigma2": 0.0025}],
        "sigmaR2_prob": 0.0025,
        "sigmaR2_active": 0.0225,
        "sigmaR2_target": 0.0025,
        "Pfalse": 0.1,
        "Pnew": 0.1,
        "Ptrack": 0.8,
        "theta_new": 0.9,
        "N_prob": 5,
        "theta_prob": 0.8,
        "N_inactive": [250] * _SLOTS,
        "theta_inactive": 0.9,
        "kalman": {"sigmaQ": setting.sigma_q},
        "particle": {"nParticles": 1000, "Nmin": 0.7, **particle},
        "target": [],
    }


def _unused_stages() -> dict[str, Any]:
    """They do not run, but ODAS stops at the first key that is missing."""
    sink = {"fS": RATE_HZ, "hopSize": _HOP, "nBits": 16, "interface": _DISCARD}

    def any_values(floats: str, integers: str = "") -> dict[str, float]:
        return dict.fromkeys(floats.split(), 0.5) | dict.fromkeys(integers.split(), 3)

    return {
        "sss": {
            "mode_sep": "dds",
            "mode_pf": "ss",
            **any_values("gain_sep gain_pf"),
            "dgss": any_values("mu lambda"),
            "ms": any_values(
                "alphaPmin eta alphaZ thetaWin alphaWin maxAbsenceProb Gmin",
                "winSizeLocal winSizeGlobal winSizeFrame",
            ),
            "ss": any_values("Gmin Gmid Gslope"),
            "separated": sink,
            "postfiltered": sink,
        },
        "classify": {
            "frameSize": 2 * _HOP,
            **any_values("alpha gamma phiMin r0", "winSize tauMin tauMax deltaTauMax"),
            "category": {"format": "undefined", "interface": _DISCARD},
        },
    }


def _members(group: dict[str, Any]) -> str:
    return "".join(f"{key} = {_libconfig(value)};\n" for key, value in group.items())


def _libconfig(value: object) -> str:
    if isinstance(value, dict):
        return f"{{\n{_members(value)}}}"
    if isinstance(value, list):
        return f"({', '.join(map(_libconfig, value))})"
    # libconfig tells a float from an integer by its form, and converts neither.
    return f"{value:e}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
