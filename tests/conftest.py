import subprocess

import pytest

SENTENCES = (
    "Please bring the blue box back to the kitchen table before it gets too dark to see.",
    "Seven tall ships kept pace with us past the cape, and took shelter at the port.",
)
VOICES = ("en-us", "en-gb", "en-us+f2", "en-gb+f4", "en-us+m3")


@pytest.fixture(scope="session")
def speech_folder(tmp_path_factory):
    """Ten synthetic speakers, some on each side of the held-out split."""
    folder = tmp_path_factory.mktemp("speech")
    for speaker in range(10):
        voice, words = VOICES[speaker % len(VOICES)], SENTENCES[speaker % len(SENTENCES)]
        path = folder / f"{speaker}-0.wav"
        subprocess.run(["espeak-ng", "-v", voice, "-w", path, words], check=True)
    return folder
