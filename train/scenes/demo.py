"""The demo's recording: two synthetic voices in a simulated room."""

import io
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.demo.replay import FOLDER
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.rig.load import load_rig
from hearwhere.train.scenes.arrays import mismatch
from hearwhere.train.scenes.room import Room
from hearwhere.train.scenes.sounds import unit, with_sensor_noise

_ROOM = Room((6.0, 4.5, 2.8), rt60_s=0.45)
_SCRIPT = (
    ("en-us", "Hello robot, I am over here by the window.", (1.9, 3.3, 1.6)),
    ("en-gb+f3", "And I am talking to you from the door.", (4.7, 1.6, 1.5)),
)
_PAUSE_S = 0.3


def write_demo(folder: Path) -> None:
    """Write recording.flac and truth.csv, for the demo's rig."""
    rng, mics = np.random.default_rng(0), load_rig(FOLDER / "rig.toml").mics
    voices = [speak(voice, words) for voice, words, _ in _SCRIPT]
    pause = round(_PAUSE_S * RATE_HZ)
    count, start = sum(len(voice) + pause for voice in voices) + pause, pause
    audio, rows = np.zeros((len(mics), count), np.float32), ["start,end,x,y"]
    for voice, (_, _, place) in zip(voices, _SCRIPT, strict=True):
        dry = np.pad(voice, (start, count - start - len(voice)))
        audio += unit(_ROOM.hear(dry, np.array(place), mics))
        end = start + len(voice)
        rows.append(f"{start / RATE_HZ:.2f},{end / RATE_HZ:.2f},{place[0]},{place[1]}")
        start = end + pause
    audio = with_sensor_noise(rng, mismatch(rng, audio, 0.5), 35)
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / "recording.flac", 0.1 * audio.T / np.abs(audio).max(), RATE_HZ)
    (folder / "truth.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")


def speak(voice: str, words: str) -> Floats:
    """`words` in one of the voices of espeak-ng."""
    try:
        done = subprocess.run(
            ["espeak-ng", "-v", voice, "--stdout", words], capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise HearwhereError(f"Cannot run espeak-ng: {error}. Install it.") from error
    samples, rate_hz = soundfile.read(io.BytesIO(done.stdout), dtype="float32")
    return np.asarray(soxr.resample(np.trim_zeros(samples), rate_hz, RATE_HZ))
