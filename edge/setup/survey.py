"""What is plugged in: which boards the cards are, and the name under which each stays itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hearwhere.edge.capture.cards import Card, list_cards, list_usb_devices
from hearwhere.edge.machine import read_fact, system_path
from hearwhere.edge.rig.boards import board_names, load_board
from hearwhere.edge.rig.schema import BoardKeys


@dataclass(frozen=True)
class Found:
    """A card, and what is known of it without opening it."""

    card: Card
    device: str  # for a rig file
    boards: dict[str, BoardKeys]  # the profiles that it may be
    channels: tuple[int, ...]  # the counts that it offers; only USB cards say

    @property
    def title(self) -> str:
        """For people."""
        return self.card.usb.product if self.card.usb and self.card.usb.product else self.card.id

    def name_for(self, pcm: int) -> str:
        """`device` for one of its PCM devices."""
        return self.device.partition(",")[0] + (f",DEV={pcm}" if pcm else "")


def all_boards() -> dict[str, BoardKeys]:
    """Every profile, by name."""
    return {name: load_board(name) for name in board_names()}


def survey() -> list[Found]:
    """The cards that can capture."""
    cards, boards, found = list_cards(), all_boards(), []
    for card in cards:
        twin = card.id != card.plain_id or sum(_alike(card, other) for other in cards) > 1
        device = f"port:{card.usb.port}" if card.usb and twin else f"hw:CARD={card.id}"
        device += f",DEV={card.captures[0]}" if card.captures[0] else ""
        matches = {name: board for name, board in boards.items() if _is(card, board)}
        stream = read_fact(system_path(f"proc/asound/card{card.number}/stream{card.captures[0]}"))
        counts = re.findall(r"Channels: (\d+)", stream.partition("\nCapture:")[2])
        found.append(Found(card, device, matches, tuple(sorted({*map(int, counts)}))))
    return found


def _alike(card: Card, other: Card) -> bool:
    same_model = card.usb is not None and other.usb is not None and card.usb.id == other.usb.id
    return same_model or card.plain_id == other.plain_id


def _is(card: Card, board: BoardKeys) -> bool:
    if board.usb_ids:  # card ids such as Array are shared by several makers
        return card.usb is not None and card.usb.id in board.usb_ids
    return card.plain_id in board.card_ids


def wrong_firmware(found: list[Found]) -> Iterator[tuple[str, str, str]]:
    """The port, the symptom and the remedy, for each board that gives no raw microphones."""
    boards = all_boards().values()
    for usb in list_usb_devices():
        for board in boards:
            if usb.id in board.other_firmware_usb_ids:
                yield usb.port, f"{board.title} runs the wrong firmware ({usb.id}).", board.firmware
    for one in found:
        for board in one.boards.values():
            width = board.device_channels
            if one.card.usb and one.channels and width and width not in one.channels:
                symptom = f"{board.title} gives {max(one.channels)} of its {width} channels."
                yield one.card.usb.port, symptom, board.firmware


def holder(card: Card, pcm: int) -> str | None:
    """The program that is recording from the card, where that leaves no way in for us."""
    folder = system_path(f"proc/asound/card{card.number}/pcm{pcm}c")
    owners = [re.search(r"owner_pid\s*: (\d+)", read_fact(s)) for s in folder.glob("sub*/status")]
    if not owners or not all(owners) or owners[0] is None:
        return None
    # The owner is a thread, and a sound server's threads have names of their own.
    process = re.search(r"Tgid:\s*(\d+)", read_fact(system_path(f"proc/{owners[0][1]}/status")))
    if process and "hearwhere.edge." in read_fact(system_path(f"proc/{process[1]}/cmdline")):
        return "edge-localize"  # its relay
    name = process and read_fact(system_path(f"proc/{process[1]}/comm"))
    return name or f"process {owners[0][1]}"
