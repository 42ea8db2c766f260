"""One of a rig's ALSA capture devices, opened as the rig says and read as floats."""

from dataclasses import replace

import numpy as np

from hearwhere.edge.capture import libasound
from hearwhere.edge.capture.cards import alsa_names
from hearwhere.edge.capture.formats import DECODERS
from hearwhere.edge.capture.mixer import set_controls
from hearwhere.edge.capture.pcm import Overrun, Pcm, Request, absence
from hearwhere.edge.capture.relay import Relay
from hearwhere.edge.capture.rotation import Unrotator
from hearwhere.edge.conventions import RATE_HZ, STEP_S, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Device

_SHORT_BUFFER_S = 4 * STEP_S  # less leaves too little slack for one read a step
_SOUND_SERVERS = {"pulse": "PulseAudio", "pipewire": "PipeWire"}


class AlsaDevice:
    """A non-blocking stream whose parameters are what the driver really granted.

    It can be left unread for a few steps, however little the driver holds.
    """

    def __init__(self, device: Device, rig_origin: str) -> None:
        self.name, self._device = str(device.name), device
        names = alsa_names(self.name)
        if names is None:
            raise absence(self.name)
        pcm_name, self._mixer = names
        pcm, request = self._negotiate(pcm_name)
        try:
            if pcm.granted["card_no"] < 0:
                refuse_sound_server(pcm_name)
            self._check_granted(pcm, request, rig_origin)
        except InputError:
            pcm.close()
            raise
        self.rate_hz, self.buffer_s = request.rate_hz, pcm.buffer_s
        self._stream: Pcm | Relay = pcm
        if pcm.buffer_s < _SHORT_BUFFER_S:
            pcm.close()
            self._route()
            self._stream = Relay(request)
        self._decode = DECODERS[request.format_name]
        self.unrotator: Unrotator | None = None
        if device.slots is not None:
            self.unrotator = Unrotator(device.slots, device.width, self.rate_hz, self.name)

    def _route(self) -> None:
        """Call before every open: JetPack 7 forgets its settings when a stream closes."""
        if not set_controls(self._mixer, self._device.mixer):
            raise absence(self.name)

    def _negotiate(self, pcm_name: str) -> tuple[Pcm, Request]:
        """Open the device, with its own rate and format where the rig names none."""
        device = self._device
        first = Request(
            self.name, pcm_name, device.width, device.rate_hz or RATE_HZ, device.format or "S32_LE"
        )
        self._route()
        pcm = Pcm(first)
        format_name = device.format or pcm.granted["format_name"]
        if format_name not in DECODERS:
            format_name = next((name for name in DECODERS if name in pcm.formats()), "S32_LE")
        rate_hz = device.rate_hz or pcm.granted["rate"]
        request = replace(first, rate_hz=rate_hz, format_name=format_name)
        if (rate_hz, format_name) != (first.rate_hz, pcm.granted["format_name"]):
            pcm.close()  # the period is counted in frames, so it depends on the rate
            self._route()
            pcm = Pcm(request)
        return pcm, request

    def _check_granted(self, pcm: Pcm, request: Request, rig_origin: str) -> None:
        for field, key, wanted in (
            ("channels", "device_channels", request.channels),
            ("rate", "rate", request.rate_hz),
            ("format_name", "format", request.format_name),
        ):
            if (granted := pcm.granted[field]) != wanted:
                firmware = f"{self._device.firmware} " if self._device.firmware else ""
                raise InputError(
                    f"{self.name} gives {field.removesuffix('_name')} {granted}, but {rig_origin} "
                    f"needs {wanted}. {firmware}If the device and firmware are right, set "
                    f"{key} = {granted!r} in the rig, and check its channels."
                )

    def read(self, wanted: int) -> tuple[Floats, float] | None:
        """Up to about `wanted` frames (sample, channel), and the monotonic time of their end.

        None if there are none yet. The first call starts capture.
        """
        try:
            captured = self._stream.read(wanted)
        except Overrun:
            if self.unrotator is not None:
                self.unrotator.restart()
            raise
        if captured is None:
            return None
        frames = self._decode(captured[0]).reshape(-1, self._device.width)
        if not np.isfinite(frames).all():
            raise InputError(f"{self.name} gives NaN samples. Check the format in the rig file.")
        return (frames if self.unrotator is None else self.unrotator(frames)), captured[1]

    def close(self) -> None:
        """Release the device."""
        self._stream.close()


def refuse_sound_server(pcm_name: str) -> None:
    """A sound server grants any number of channels, and makes them up from those that it has."""
    with libasound.quiet():
        chain = libasound.plugin_chain(pcm_name)
    for own_name, server in _SOUND_SERVERS.items():
        # A device cannot be opened while its server is out of reach, so its name counts too.
        if server in chain or own_name == pcm_name.partition(":")[0]:
            raise InputError(
                f"{pcm_name} goes through {server}, which remixes channels, so directions would be "
                "wrong. Give the rig the card's own name, from `edge-localize devices`."
            )
