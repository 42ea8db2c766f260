"""Calibration on Politecnico di Milano's measured responses: a line of 32 microphones, 3 cm apart.

Claps are played through the responses of its six further loudspeaker positions.
"""

import json

import calibration_scenes as scenes
import numpy as np
import soundfile
from scipy.signal import fftconvolve

from hearwhere.calibration.board import Known
from hearwhere.calibration.channels import calibrate_channels
from hearwhere.calibration.outcome import Unsettled
from hearwhere.calibration.spacing import calibrate_spacing
from hearwhere.edge.conventions import RATE_HZ
from hearwhere.edge.rig.load import build_rig

_SHUFFLES = 5


def _recording(rng, responses):
    """Three claps through each, with sensor noise 50 dB under the peak."""
    audio = np.zeros((len(responses[0]), (3 * len(responses) + 1) * RATE_HZ), np.float32)
    for index, response in enumerate(np.repeat(responses, 3, axis=0)):
        heard = fftconvolve(scenes.clap(rng)[None], response, axes=1)
        audio[:, index * RATE_HZ + 8000 :][:, : heard.shape[1]] = heard
    audio *= 0.5 / np.abs(audio).max()
    return audio + 0.5 * 10**-2.5 / 3 * rng.standard_normal(audio.shape, np.float32)


def _line(first, count, pitch_m):
    position = [0, 0.03 * (first + (count - 1) / 2), 0]
    return build_rig(
        {"array": [{"ula": {"count": count, "spacing": pitch_m}, "position": position}]}
    )


def report_measured(root):
    folder, rng = root / "polimi_ula32_rir", np.random.default_rng(0)
    files = json.loads((folder / "manifest.json").read_bytes())["files"]
    places = {entry["scene"]: entry["position"] for entry in files}
    names = [f"src{number}" for number in (4, 5, 6, 7, 8, 9)]
    marks = np.array([places[name] for name in names])
    responses = [
        np.vstack([soundfile.read(folder / f"{name}_{quarter}.flac")[0].T for quarter in "abcd"])
        for name in names
    ]
    audio = _recording(rng, responses)
    for count in (32, 16, 4):
        pitches, recovered, refused = [], 0, 0
        for first in range(0, 32, count):
            own = audio[first : first + count]
            try:  # from a rig file that is 7% off
                outcome = calibrate_spacing(
                    _line(first, count, 0.028), own, [0], Known({}, None, marks)
                )
                gaps = [(v.after, 1.96 * v.deviation) for v in outcome.values if v.unit == "mm"]
                pitches.append("{:.2f} ± {:.2f}".format(*np.mean(gaps, axis=0)))
            except Unsettled:
                pitches.append("refused")
            for _ in range(_SHUFFLES):
                order = rng.permutation(count)
                try:
                    outcome = calibrate_channels(_line(first, count, 0.03), own[order], marks)
                except Unsettled:
                    refused += 1
                    continue
                found = outcome.array_keys[0].get("channels", list(range(count)))
                recovered += found == np.argsort(order).tolist()
        print(
            f"measured, lines of {count}: pitch in mm {', '.join(pitches)}; shuffles "
            f"recovered {recovered}, refused {refused}, of {32 // count * _SHUFFLES}"
        )
