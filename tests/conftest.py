import subprocess

import pytest
from fakemic import Cards, build_plugin
from physics import speak

SENTENCES = (
    "Please bring the blue box back to the kitchen table before it gets too dark to see.",
    "Seven tall ships kept pace with us past the cape, and took shelter at the port.",
)
VOICES = ("en-us", "en-gb", "en-us+f2", "en-gb+f4", "en-us+m3")


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    return build_plugin(tmp_path_factory.mktemp("alsa"))


@pytest.fixture
def cards(plugin, tmp_path, monkeypatch):
    cards = Cards(plugin, tmp_path)
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(cards.configuration))
    return cards


@pytest.fixture
def plug_in(cards):
    return cards.plug_in


@pytest.fixture(scope="session")
def speech_folder(tmp_path_factory):
    """Ten synthetic speakers, some on each side of the held-out split."""
    folder = tmp_path_factory.mktemp("speech")
    for speaker in range(10):
        voice, words = VOICES[speaker % len(VOICES)], SENTENCES[speaker % len(SENTENCES)]
        path = folder / f"{speaker}-0.wav"
        subprocess.run(["espeak-ng", "-v", voice, "-w", path, words], check=True)
    return folder


@pytest.fixture(scope="session")
def speech():
    """Two synthetic voices, each with a sentence of about five seconds."""
    spoken = map(speak, ("en-us", "en-gb+f4"), SENTENCES)
    return [0.03 * samples / samples.std() for samples in spoken]
