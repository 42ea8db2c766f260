"""What `edge-localize devices` shows."""

from collections.abc import Iterator
from typing import Any

from hearwhere.edge.rig.boards import board_path
from hearwhere.edge.setup.survey import all_boards, holder, survey, wrong_firmware


def device_rows() -> Iterator[dict[str, Any]]:
    """Each card, and then each board that is no card for want of its firmware."""
    found = survey()
    faults = {port: f"{symptom} {remedy}" for port, symptom, remedy in wrong_firmware(found)}
    for one in found:
        usb = one.card.usb
        yield {
            "title": one.title,
            "device": one.device,
            "boards": list(one.boards),
            "card": one.card.number,
            "usb_id": usb and usb.id,
            "port": usb and f"port:{usb.port}",
            "channels": list(one.channels),
            "held_by": holder(one.card, one.card.captures[0]),
            "fault": usb and faults.pop(usb.port, None),
        }
    for port, fault in faults.items():
        yield {"title": "Not a sound card", "port": f"port:{port}", "fault": fault}


def board_rows() -> Iterator[dict[str, Any]]:
    """Each profile."""
    for name, board in all_boards().items():
        yield {
            "title": board.title,
            "board": name,
            "usb_ids": board.usb_ids,
            "firmware": board.firmware,
            "caution": board.caution,
            "file": str(board_path(name)),
        }


def as_text(row: dict[str, Any]) -> str:
    """The title, and under it whatever else is known."""
    lines = [row["title"]]
    for key, value in row.items():
        if key != "title" and value not in (None, "", []):
            shown = " or ".join(map(str, value)) if isinstance(value, list) else value
            lines.append(f"  {key.replace('_', ' '):9} {shown}")
    return "\n".join(lines)
