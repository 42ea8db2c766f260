"""Drafting a rig for the boards that are plugged in, or that the user names."""

from typing import Any

from hearwhere.edge.capture.cards import parse_address
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.boards import load_board
from hearwhere.edge.setup.draft import ArrayDraft, Draft
from hearwhere.edge.setup.survey import Found, survey, wrong_firmware

_SKETCH_GAP_M = 0.5


def draft_plugged_in(
    board: str | None = None, device: str | None = None, ula: tuple[int, float] | None = None
) -> Draft:
    """An array for each known board; or only for `board`s, or only for `device`."""
    found = survey()
    if device is not None:
        address = parse_address(device)
        card = address and address.find([one.card for one in found])
        match = next((one for one in found if one.card == card), None)
        if match and address and not address.port:
            device = match.name_for(address.pcm)
        arrays = [_array(match, device, board, ula)]
    elif board is not None:
        fitting = [one for one in found if board in one.boards]
        arrays = [_array(one, one.device, board, ula) for one in fitting]
        arrays = arrays or [_array(None, None, board, ula)]
    else:
        known = [one for one in found if any(not b.generic for b in one.boards.values())]
        if not known or ula:
            raise InputError(_why_none(found, ula is not None))
        arrays = [_array(one, one.device, None, None) for one in known]

    arrays.sort(key=lambda array: array.table.get("device", ""))
    faults = [f"{symptom} {remedy}" for _, symptom, remedy in wrong_firmware(found)]
    arrays[0].notes += faults
    for index, array in enumerate(arrays):
        place = {"position": [0.0, _SKETCH_GAP_M * index, 0.0], "yaw_deg": 0.0}
        array.table = {"name": f"array{index + 1}", **array.table, **place}
        if len(arrays) > 1:
            array.notes.append(
                "Its position and yaw_deg are placeholders, and sources will be misplaced until "
                "you measure them."
            )
    return Draft("the new rig", arrays)


def _array(
    found: Found | None, device: str | None, name: str | None, ula: tuple[int, float] | None
) -> ArrayDraft:
    if name is None and found and ula is None:
        if len(found.boards) > 1:
            choices = " or ".join(f"--board {board}" for board in found.boards)
            raise InputError(f"{device} could be one of several boards. Say which: {choices}.")
        name = next(iter(found.boards), None)
    if name is None and ula is None:
        raise InputError(f"{device} is no known board. Add --board NAME or --ula COUNT SPACING.")

    table: dict[str, Any] = {"device": device} if device else {}
    notes = [found.title] if found else []
    if name is not None:
        board = load_board(name)
        notes = [f"{board.title}.", *filter(None, [board.caution])]
        if device is None:
            table |= {"device": f"hw:CARD={board.card_ids[0]}"} if board.card_ids else {}
            notes.append(f"No card here is this board. {board.firmware}")
        table["board"] = name
        if board.generic and board.ula and ula is None:
            ula = board.ula.count, board.ula.spacing
            notes.append("Its ula is an example: give your own count and spacing.")
        if board.generic and board.mixer:
            table["mixer"] = board.mixer
            notes += [board.firmware] if device else []
    if ula is not None:
        table["ula"] = {"count": ula[0], "spacing": ula[1]}
        wide_enough = [count for count in found.channels if count >= ula[0]] if found else []
        if name is None and wide_enough:
            table |= {"channels": list(range(ula[0])), "device_channels": wide_enough[0]}
    if device and device.startswith("port:"):
        notes.append("It is known by its USB port, so keep it plugged in there.")
    return ArrayDraft(table, notes)


def _why_none(found: list[Found], has_ula: bool) -> str:
    if has_ula:
        return "--ula needs the line's card. Add --device, from `edge-localize devices`."
    for _, symptom, remedy in wrong_firmware(found):
        return f"{symptom} {remedy}"
    cards = ", ".join(one.device for one in found) or "none"
    return (
        f"No known board is plugged in (cards that capture: {cards}). Plug one in, or give init "
        "--board NAME (see `edge-localize devices --boards`), --device NAME --ula COUNT SPACING, "
        "or --odas FILE."
    )
