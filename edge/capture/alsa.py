"""One ALSA capture device, through pyalsaaudio."""

import errno
from typing import Any

import numpy as np

from hearwhere.edge.capture import clock
from hearwhere.edge.capture.cards import alsa_names, is_plugged_in
from hearwhere.edge.capture.formats import DECODERS
from hearwhere.edge.capture.mixer import set_controls
from hearwhere.edge.capture.rotation import Unrotator
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.rig.model import Device

# Some drivers tell of new frames only once a period. The buffer is the most lag that can build up.
_PERIOD_S, _PERIODS = 0.016, 48

_OPEN_REMEDIES = {
    "busy": "Another program holds it: stop that one (`fuser -v /dev/snd/*` names it).",
    "Permission": "Add this user to the audio group, and log in again.",
}


class Overrun(Exception):
    """The driver's buffer filled, and samples were lost. Capture has already resumed."""


class Absent(InputError):
    """The card is not plugged in, which a daemon can wait for."""


class AlsaDevice:
    """A non-blocking stream whose parameters are what the driver really granted."""

    def __init__(self, device: Device, rig_origin: str) -> None:
        self._alsa = _import_alsaaudio()
        self.name, self._width = str(device.name), device.width
        names = alsa_names(self.name)
        if names is None or not set_controls(names[1], device.mixer):
            raise Absent(f"Cannot open {self.name}: No such device. {self._absent_remedy()}")
        self._pcm_name = names[0]
        self._pcm, granted = self._open(
            device, device.rate_hz or RATE_HZ, device.format or "S32_LE"
        )
        if granted["format_name"] not in DECODERS and device.format is None:
            offered = [name for name in DECODERS if name in self._pcm.getformats()]
            format_name = next(iter(offered), "S32_LE")
        else:
            format_name = device.format or granted["format_name"]
        rate_hz = device.rate_hz or granted["rate"]
        if (rate_hz, format_name) != (device.rate_hz or RATE_HZ, granted["format_name"]):
            self._pcm.close()  # the period is counted in frames, so it depends on the rate
            self._pcm, granted = self._open(device, rate_hz, format_name)
        wanted = {"channels": device.width, "rate": rate_hz, "format_name": format_name}
        keys = {"channels": "device_channels", "rate": "rate", "format_name": "format"}
        for field, key in keys.items():
            if granted[field] != wanted[field]:
                self._pcm.close()
                firmware = f"{device.firmware} " if device.firmware else ""
                raise InputError(
                    f"{self.name} gives {field.removesuffix('_name')} {granted[field]}, but "
                    f"{rig_origin} needs {wanted[field]}. {firmware}If the device and firmware are "
                    f"right, set {key} = {granted[field]!r} in the rig, and check its channels."
                )
        self.rate_hz: int = rate_hz
        self._decode = DECODERS[format_name]
        self._period: int = granted["period_size"]
        self.unrotator: Unrotator | None = None
        if device.slots is not None:
            self.unrotator = Unrotator(device.slots, device.width, rate_hz, self.name)

    def _open(self, device: Device, rate_hz: int, format_name: str) -> tuple[Any, dict[str, Any]]:
        try:
            pcm = self._alsa.PCM(
                self._alsa.PCM_CAPTURE,
                self._alsa.PCM_NONBLOCK,
                device=self._pcm_name,
                channels=device.width,
                rate=rate_hz,
                format=getattr(self._alsa, f"PCM_FORMAT_{format_name}"),
                periodsize=round(rate_hz * _PERIOD_S),
                periods=_PERIODS,
            )
        except self._alsa.ALSAAudioError as error:
            cause = str(error).rpartition(" [")[0] or str(error)
            remedy = next(
                (remedy for word, remedy in _OPEN_REMEDIES.items() if word in cause),
                self._absent_remedy(),
            )
            # ENOENT is also what a name that ALSA has never heard of gives.
            absent = "No such device" in cause or ("No such" in cause and "hw:" in self._pcm_name)
            fault = Absent if absent else InputError
            raise fault(f"Cannot open {device.name}: {cause}. {remedy}") from error
        return pcm, pcm.info()

    def _absent_remedy(self) -> str:
        if is_plugged_in(self.name):  # ALSA does not see a card that this user may not open
            return "Its card is plugged in: `edge-localize doctor` tells what is in the way."
        return "Plug it in, and check its name against `edge-localize devices`."

    def read(self, wanted: int) -> tuple[Floats, float] | None:
        """Up to about `wanted` frames (sample, channel), and the monotonic time of their end.

        None if there are none yet. The first call starts capture.
        """
        pieces, total, count = [], 0, self._period
        try:
            while count == self._period and total < wanted:
                count, data = self._pcm.read()
                if count == -errno.EPIPE:
                    if self.unrotator is not None:
                        self.unrotator.restart()
                    raise Overrun
                pieces.append(data)
                total += max(count, 0)
            waiting = self._pcm.avail()
        except self._alsa.ALSAAudioError as error:
            raise HearwhereError(
                f"Capture from {self.name} failed: {error}. Check its cable and power."
            ) from error
        if total == 0:
            return None
        if waiting < 0:  # the time of these frames is unknown; the next read will say why
            return None
        ended = clock.now() - waiting / self.rate_hz
        frames = self._decode(b"".join(pieces)).reshape(-1, self._width)
        if not np.isfinite(frames).all():
            raise InputError(f"{self.name} gives NaN samples. Check the format in the rig file.")
        return (frames if self.unrotator is None else self.unrotator(frames)), ended

    def close(self) -> None:
        """Release the device."""
        self._pcm.close()


def _import_alsaaudio() -> Any:
    try:
        import alsaaudio
    except ImportError as error:
        raise HearwhereError(
            "Live capture needs pyalsaaudio. Install gcc and libasound2-dev, then run "
            "`pip install '.[alsa]'` in the hearwhere folder."
        ) from error
    _silence_libasound()
    return alsaaudio


def _silence_libasound() -> None:
    """libasound prints its own line for a failed open, beside the message that we give."""
    import ctypes

    library = ctypes.CDLL("libasound.so.2")
    # Any function that ignores its arguments will do as a handler.
    library.snd_lib_error_set_handler(library.snd_asoundlib_version)
