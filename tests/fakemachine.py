"""A computer with sound cards: /sys, /proc and /dev as Linux lays them out, and ALSA's `hw`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from physics import hiss

from hearwhere.edge.cli.main import edge_localize

RESPEAKER = {"card_id": "ArrayUAC10", "usb_id": "2886:0018", "product": "ReSpeaker 4 Mic Array"}
CONTROLLER = "devices/platform/bus@0/3610000.usb"
HW = """
KIND.hw {
    @args [ CARD DEV ]
    @args.CARD.type string
    @args.DEV { type integer; default 0 }
    BODY
}
"""
STREAM = """{product} at usb-3610000.usb-{port}, full speed : USB Audio

Playback:
  Status: Stop
  Interface 1
    Altset 1
    Format: S24_3LE
    Channels: 2
    Rates: 16000

Capture:
  Status: Stop
  Interface 2
    Altset 1
    Format: S16_LE
    Channels: {channels}
    Rates: 16000
"""


class Machine:
    def __init__(self, root, cards):
        self.root, self.cards = root, cards
        body = 'type empty; slave.pcm { @func concat; strings [ "card_" $CARD ] }'
        self.configure(HW.replace("KIND", "pcm").replace("BODY", body))

    def configure(self, text):
        with self.cards.configuration.open("a") as file:
            file.write(text)

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)
        return self.root / path

    def link(self, path, target):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.root / target, path.parent))

    def add_usb(self, usb_id, port, product="", bus=1):
        """The device's folder. It hangs from each hub on the way to its port."""
        steps = port.split(".")
        names = [f"{bus}-{'.'.join(steps[: n + 1])}" for n in range(len(steps))]
        folder = Path("sys", CONTROLLER, f"usb{bus}", *names)
        for hub in folder.parents[: len(steps)]:
            self.write(hub / "idVendor", "1d6b\n")
            self.write(hub / "idProduct", "0002\n")
        facts = (*usb_id.split(":"), product)
        for name, fact in zip(("idVendor", "idProduct", "product"), facts, strict=True):
            self.write(folder / name, f"{fact}\n")
        self.link(f"sys/bus/usb/devices/{folder.name}", folder)
        return folder

    def add(self, number, card_id, audio=6, usb_id=None, port="2.1", product="", bus=1, **stream):
        """A card that plays `audio`, or that many channels of hiss. Gives udev's DEVPATH."""
        audio = hiss((audio, 48000), 0.01) if isinstance(audio, int) else audio
        parent = Path("sys/devices/platform/sound")
        if usb_id:
            usb = self.add_usb(usb_id, port, product, bus)
            parent = usb / f"{usb.name}:1.0"
            text = STREAM.format(product=product, port=port, channels=len(audio))
            self.write(f"proc/asound/card{number}/stream0", text)
        card = parent / f"sound/card{number}"
        self.write(card / "id", f"{card_id}\n")
        self.link(f"sys/class/sound/card{number}", card)
        for node in (f"controlC{number}", f"pcmC{number}D0p", f"pcmC{number}D0c"):
            self.write(card / node / "dev", "116:2\n")
            self.link(f"sys/class/sound/{node}", card / node)
            self.write(f"dev/snd/{node}")
        self.write(f"proc/asound/card{number}/pcm0c/sub0/status", "closed\n")
        self.cards.plug_in(audio, f"card_{card_id}", **stream)
        self.configure(f"pcm.card_{number} card_{card_id}\n")
        return f"/{card.relative_to('sys')}"

    def unplug_all(self):
        for folder in ("sys", "proc", "dev"):
            shutil.rmtree(self.root / folder)

    def add_mixer(self, jetpack=6):
        """The file in which every card's mixer notes what it is told."""
        library, journal = self.root / "fakemixer.so", self.write("mixer.txt")
        source = Path(__file__).with_name("fakemixer.c")
        words = ["gcc", "-shared", "-fPIC", "-DPIC", "-o", library, source, "-lasound"]
        subprocess.run([*words, f"-DJETPACK{jetpack}"], check=True)
        body = f'type fakemixer; journal "{journal}"'
        self.configure(f'ctl_type.fakemixer.lib "{library}"\n')
        self.configure(HW.replace("KIND", "ctl").replace("BODY", body))
        return journal


@pytest.fixture(name="machine")
def machine_fixture(cards, tmp_path, monkeypatch):
    monkeypatch.setenv("HEARWHERE_SYSROOT", str(tmp_path / "machine"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return Machine(tmp_path / "machine", cards)


def invoke(*arguments):
    """`edge-localize`, in this process. Its errors are raised."""
    return CliRunner().invoke(edge_localize, list(map(str, arguments)), catch_exceptions=False)


def rows(*arguments):
    output = invoke(*arguments, "--json").output
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def slipped(audio, slots):
    """What a driver records that starts `slots` early in the stream of TDM slots."""
    stream = np.concatenate([np.zeros(slots), audio.T.ravel()])[: audio.size]
    return stream.reshape(-1, len(audio)).T
