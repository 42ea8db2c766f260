"""Sound cards for the real libasound, from the test device in fakemic.c."""

import subprocess
from pathlib import Path

import numpy as np


def _integers(audio, bits):
    return np.rint(audio.T * 2 ** (bits - 1)).astype("<i4", order="C")


ENCODERS = {
    "S16_LE": lambda audio: _integers(audio, 16).astype("<i2"),
    "S24_3LE": lambda audio: _integers(audio, 24).view(np.uint8).reshape(-1, 4)[:, :3],
    "S24_LE": lambda audio: _integers(audio, 24) & 0xFFFFFF,
    "S32_LE": lambda audio: _integers(audio, 32),
    "FLOAT_LE": lambda audio: audio.T.astype("<f4"),
}


def build_plugin(folder):
    path, source = folder / "fakemic.so", Path(__file__).with_suffix(".c")
    words = ["gcc", "-O2", "-shared", "-fPIC", "-DPIC", "-o", path, source, "-lasound"]
    subprocess.run(words, check=True)
    return path


class Cards:
    """Point ALSA_CONFIG_PATH at `configuration`."""

    def __init__(self, plugin, folder):
        self.configuration, self._folder = folder / "asound.conf", folder
        self.configuration.write_text(f'pcm_type.fakemic.lib "{plugin}"\n')

    def plug_in(self, audio, name="mic", sample_format="S16_LE", rate=16000, extra="", faults=True):
        raw = self._folder / f"{name}.raw"
        raw.write_bytes(ENCODERS[sample_format](audio).tobytes())
        if faults:
            self.fault(name, "any").parent.mkdir(exist_ok=True)
            extra = f'faults "{self.fault(name, "any").parent}"; {extra}'
        with self.configuration.open("a") as file:
            file.write(
                f'pcm.{name} {{ type fakemic; infile "{raw}"; channels {len(audio)}; rate {rate}; '
                f"format {sample_format}; {extra} }}\n"
            )

    def fault(self, name, fault):
        """The file whose presence gives a card one of the faults in fakemic.c."""
        return self._folder / f"{name}.faults" / fault
