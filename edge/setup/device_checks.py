"""`doctor`'s checks of each capture device, in the order in which they would stop the daemon."""

import grp
import os
import time
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np

from hearwhere.edge.capture.alsa import AlsaDevice
from hearwhere.edge.capture.cards import Address, parse_address
from hearwhere.edge.capture.pcm import Overrun
from hearwhere.edge.conventions import STEP_S, Floats
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.machine import system_path
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.setup.channel_checks import check_channels
from hearwhere.edge.setup.finding import Finding, Status, failure
from hearwhere.edge.setup.plugged_in import draft_plugged_in
from hearwhere.edge.setup.survey import Found, holder, survey, wrong_firmware
from hearwhere.edge.setup.wiring_checks import SPEECH_S, check_wiring, holds_speech

_SOUND_SERVERS = ("pulseaudio", "pipewire", "wireplumber", "jackd")
_CONVERTERS = ("default", "plug", "sysdefault")
_STALL_S = 3.0
_RATE_FROM_S, _RATE_TOLERANCE = 1.5, 0.05


def check_devices(rig: Rig | None, seconds: float) -> Iterator[Finding]:
    """The devices of a rig, or else the known boards that are plugged in."""
    found, chosen = survey(), rig is not None
    if rig is None:
        try:
            rig = draft_plugged_in().rig()
        except HearwhereError as error:
            remedy = "Write a rig with `edge-localize init`, and give it to doctor."
            yield Finding("fail", "device", "any", str(error), remedy)
            return
    addresses = [parse_address(device.name or "") for device in rig.devices]
    cards = [address and address.find([one.card for one in found]) for address in addresses]
    used = {card.usb.port for card in cards if card and card.usb}
    for port, symptom, remedy in wrong_firmware(found):
        status: Status = "warn" if chosen and all(cards) and port not in used else "fail"
        yield Finding(status, "firmware", f"port:{port}", symptom, remedy)
    for index, (device, address) in enumerate(zip(rig.devices, addresses, strict=True)):
        arrays = [array for array in rig.arrays if array.device == index]
        if device.name is None:
            remedy = "Add one to the rig, from `edge-localize devices`."
            yield Finding("fail", "device", arrays[0].name, "the array has no device.", remedy)
            continue
        card = next((one for one in found if one.card == cards[index]), None)
        yield from _check_name(device.name, address, card)
        if device.caution:
            yield failure("board", device.name, device.caution, "warn")
        if address and card and (barrier := _barrier(device.name, address, card)):
            yield barrier
            continue
        channels = [int(c) - device.first_column for array in arrays for c in array.columns]
        try:
            yield from _check_stream(rig, index, channels, seconds)
        except HearwhereError as error:
            yield failure("capture", device.name, error)


def _check_name(name: str, address: Address | None, card: Found | None) -> Iterator[Finding]:
    better = f'Write device = "{card.name_for(address.pcm)}".' if address and card else ""
    if address and address.card and card and card.device.startswith("port:"):
        detail = "another card has the same id, and the two can swap at any boot."
        yield Finding("fail", "identity", name, detail, better)
    elif address and card and str(address.card).isdigit():
        yield Finding("warn", "identity", name, "card numbers change between boots.", better)
    if name.startswith(_CONVERTERS):
        remedy = "Use the card's own name, from `edge-localize devices`."
        yield Finding("warn", "identity", name, "it may mix or copy channels.", remedy)


def _barrier(name: str, address: Address, found: Found) -> Finding | None:
    """What keeps this user from opening the card."""
    for node in (f"controlC{found.card.number}", f"pcmC{found.card.number}D{address.pcm}c"):
        path = system_path(f"dev/snd/{node}")
        if not path.exists():
            remedy = "Check the name's DEV. Give a container `--device /dev/snd`."
            return Finding("fail", "access", name, f"there is no /dev/snd/{node}.", remedy)
        if not os.access(path, os.R_OK | os.W_OK):
            group = "audio"
            with suppress(KeyError):
                group = grp.getgrgid(path.stat().st_gid).gr_name if path.stat().st_gid else group
            remedy = f"Run `sudo usermod -aG {group} $USER`, and log in again."
            return Finding("fail", "access", name, f"this user may not open {node}.", remedy)
    program = holder(found.card, address.pcm)
    if program is None:
        return None
    remedy = "Stop it."
    if program.startswith(_SOUND_SERVERS):
        remedy = (
            "Turn the card off in the desktop's sound settings, or run `sudo edge-localize service "
            "install` and replug it: its udev rule keeps sound servers away."
        )
    elif program == "edge-localize":
        remedy = "Stop it for the check, as with `sudo systemctl stop hearwhere`."
    return Finding("fail", "access", name, f"{program} holds the card.", remedy)


def _check_stream(rig: Rig, index: int, channels: list[int], seconds: float) -> Iterator[Finding]:
    device, more = rig.devices[index], []
    name = str(device.name)
    with closing(AlsaDevice(device, rig.origin)) as stream:
        pieces, ends, overruns = _listen(stream, seconds)
        heard = sum(map(len, pieces)) >= seconds * stream.rate_hz
        if heard and holds_speech(np.concatenate(pieces)[:, channels], stream.rate_hz):
            more = _listen(stream, SPEECH_S - seconds)[0]
    counts = np.cumsum([len(piece) for piece in pieces])
    buffer = f"a buffer of {1000 * stream.buffer_s:.0f} ms"
    if not heard:
        detail = f"it opens, with {buffer}, but its audio stops or keeps being lost."
        remedy = f"Replug it, on a port of its own, and stop other heavy work. {device.firmware}"
        yield Finding("fail", "capture", name, detail, remedy.strip())
        return
    half = len(ends) // 2
    if seconds >= _RATE_FROM_S and half:
        rate_hz = np.median((counts[-half:] - counts[:half]) / (ends[-half:] - ends[:half]))
        if abs(rate_hz / stream.rate_hz - 1) > _RATE_TOLERANCE:
            detail = f"it claims {stream.rate_hz} Hz, but delivers {rate_hz:.0f} Hz."
            remedy = "Set the rig's rate to that, or correct the clock's settings in its mixer."
            yield Finding("fail", "capture", name, detail, remedy)
            return
    detail = f"{device.width} channels at {stream.rate_hz} Hz, with {buffer}"
    if overruns:
        remedy = "Stop other heavy work, or run it as the service, which has a higher priority."
        yield Finding("warn", "capture", name, f"{detail}, which overran.", remedy)
    else:
        yield Finding("ok", "capture", name, f"{detail}.")
    if stream.unrotator is not None:
        if stream.unrotator.shift is None:
            remedy = "Make a sound while its loudspeaker is quiet, and check the rig's board."
            yield Finding("fail", "rotation", name, "its microphones cannot be found.", remedy)
            return
        yield Finding("ok", "rotation", name, f"by {stream.unrotator.shift} this time, and undone.")
    frames = np.concatenate(pieces)
    # Converters click as they start.
    frames = frames[len(frames) // 4 :]
    yield from (findings := list(check_channels(name, frames, channels, device.firmware)))
    if all(finding.status == "ok" for finding in findings):
        yield from check_wiring(rig, index, np.concatenate([frames, *more]), stream.rate_hz)


def _listen(stream: AlsaDevice, seconds: float) -> tuple[list[Floats], Floats, int]:
    """An unbroken stretch of frames in pieces, the time at which each ended, and the overruns.

    It reads once a step, as the daemon does, so that it loses audio where the daemon would.
    """
    pieces: list[Floats] = []
    ends: list[float] = []
    missing = wanted = seconds * stream.rate_hz
    overruns, heard, most = 0, time.monotonic(), round(2 * STEP_S * stream.rate_hz)
    while missing > 0 and overruns < 5:
        try:
            captured = stream.read(most)
        except Overrun:
            pieces, ends, missing, overruns, heard = [], [], wanted, overruns + 1, time.monotonic()
            continue
        if captured is not None:
            pieces.append(captured[0])
            ends.append(captured[1])
            missing, heard = missing - len(captured[0]), time.monotonic()
        elif time.monotonic() - heard > _STALL_S:
            break
        if captured is None or len(captured[0]) < most:
            time.sleep(STEP_S)
    return pieces, np.array(ends), overruns
