"""The example that gives utterances to Whisper. Its model comes from Hugging Face."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from physics import SQUARE, save_audio, save_rig
from talkers import two_talkers


def test_the_example_says_who_said_what(tmp_path):
    audio, _ = two_talkers(seconds=6)
    example = Path(__file__).parents[1] / "examples" / "who_said_what.py"
    files = save_rig(tmp_path, {"array": [SQUARE]}), save_audio(tmp_path, audio)
    options = "--whisper", "openai/whisper-tiny", "--language", "en"
    done = subprocess.check_output([sys.executable, example, *files, *options], text=True)
    first, second = done.lower().splitlines()
    assert list(map(int, re.findall(r"(-?\d+)°", done))) == pytest.approx([-30, 40], abs=3)
    assert "talker 1 at" in first and "kitchen table" in first and "ships" not in first
    assert "talker 2 at" in second and "ships" in second and "kitchen" not in second
