"""The sound cards that can capture, read from /sys, and the names by which rigs choose them."""

import re
from dataclasses import dataclass
from pathlib import Path

from hearwhere.edge.machine import read_fact, system_path

# `port:3610000.usb-2.1` is whatever is plugged in there; `,DEV=1` may follow.
_BY_PORT = re.compile(r"port:(?P<card>[\w.:-]+-[\d.]+)(?:,(?:DEV=)?(?P<pcm>\d+))?", re.ASCII)
_BY_CARD = re.compile(
    r"""(?:plug)?hw:(?:CARD=)?["']?(?P<card>[\w-]+)["']?(?:,(?:DEV=)?(?P<pcm>\d+)(?:,.*)?)?""",
    re.ASCII,
)


@dataclass(frozen=True)
class UsbDevice:
    """Something on a USB port."""

    id: str  # vendor:product
    product: str
    port: str  # the controller and the chain of ports, as in /proc/asound/cards


@dataclass(frozen=True)
class Card:
    """A sound card. Its number, and the `_1` on a twin's id, depend on the order of discovery."""

    number: int
    id: str
    captures: tuple[int, ...]  # its PCM devices that record
    usb: UsbDevice | None

    @property
    def plain_id(self) -> str:
        """The id that it would have if it were alone."""
        return re.sub(r"_[0-9A-F]$", "", self.id)


@dataclass(frozen=True)
class Address:
    """What a rig's `device` says of its card. One of `port` and `card` is set."""

    port: str | None
    card: str | None  # an id or a number
    pcm: int

    def find(self, cards: list[Card]) -> Card | None:
        """The card that is meant, if it is there."""
        for card in cards:
            if self.card in (card.id, str(card.number)) or (
                card.usb and card.usb.port == self.port
            ):
                return card
        return None


def parse_address(device: str) -> Address | None:
    """None for a name that only the ALSA configuration can explain."""
    if match := _BY_PORT.fullmatch(device):
        return Address(match["card"], None, int(match["pcm"] or 0))
    if match := _BY_CARD.fullmatch(device):
        return Address(None, match["card"], int(match["pcm"] or 0))
    return None


def alsa_names(device: str) -> tuple[str, str] | None:
    """The PCM and the mixer that `device` means just now, or None if its port is empty."""
    address = parse_address(device)
    if address is None:
        return device, device
    if address.port is None:
        return device, f"hw:CARD={address.card}"
    card = address.find(list_cards())
    if card is None:
        return None
    return (f"hw:CARD={card.id},DEV={address.pcm}", f"hw:CARD={card.id}")


def is_plugged_in(device: str) -> bool:
    """Whether the kernel knows a card of this name."""
    address = parse_address(device)
    return address is not None and address.find(list_cards()) is not None


def list_cards() -> list[Card]:
    """In order of number."""
    cards = []
    for link in system_path("sys/class/sound").glob("card[0-9]*"):
        number, folder = int(link.name.removeprefix("card")), link.resolve()
        nodes = system_path("sys/class/sound").glob(f"pcmC{number}D*c")
        captures = sorted(int(node.name[:-1].partition("D")[2]) for node in nodes)
        usb = next(filter(None, map(_usb_device, folder.parents)), None)
        if captures and (card_id := read_fact(folder / "id")):
            cards.append(Card(number, card_id, tuple(captures), usb))
    return sorted(cards, key=lambda card: card.number)


def list_usb_devices() -> list[UsbDevice]:
    """All of them, since a board with the wrong firmware may be no sound card."""
    links = sorted(system_path("sys/bus/usb/devices").glob("*-*"))
    return [device for link in links if (device := _usb_device(link.resolve()))]


def _usb_device(folder: Path) -> UsbDevice | None:
    vendor = read_fact(folder / "idVendor")
    hub = next((up for up in folder.parents if re.fullmatch(r"usb\d+", up.name)), None)
    if not vendor or hub is None:
        return None
    # The bus number is left out: it too depends on the order of discovery.
    port = f"{hub.parent.name}-{folder.name.partition('-')[2]}"
    product_id, product = read_fact(folder / "idProduct"), read_fact(folder / "product")
    return UsbDevice(f"{vendor}:{product_id}", product, port)
