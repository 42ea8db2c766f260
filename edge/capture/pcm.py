"""An open capture stream, as bytes. This needs no NumPy, so the relay's process stays small."""

import errno
from dataclasses import dataclass
from typing import Any

from hearwhere.edge.capture import clock, libasound
from hearwhere.edge.capture.cards import is_plugged_in
from hearwhere.edge.errors import HearwhereError, InputError

# Some drivers tell of new frames only once a period. The buffer is the most lag that can build up.
_PERIOD_S, _PERIODS = 0.016, 48
WANTED_BUFFER_S = _PERIOD_S * _PERIODS

_OPEN_REMEDIES = {
    "busy": "Another program holds it: stop that one (`fuser -v /dev/snd/*` names it).",
    "Permission": "Add this user to the audio group, and log in again.",
}


class Overrun(Exception):
    """The driver's buffer filled, and samples were lost. Capture has already resumed."""


class Absent(InputError):
    """The card is not plugged in, which a daemon can wait for."""


@dataclass(frozen=True)
class Request:
    """What a stream is opened with."""

    name: str  # as the rig has it
    pcm_name: str  # as ALSA has it
    channels: int
    rate_hz: int
    format_name: str


class Pcm:
    """A non-blocking stream. `granted` holds the parameters that the driver really gave."""

    def __init__(self, request: Request) -> None:
        self._alsa, self._name = _import_alsaaudio(), request.name
        try:
            with libasound.quiet():
                self._pcm = self._alsa.PCM(
                    self._alsa.PCM_CAPTURE,
                    self._alsa.PCM_NONBLOCK,
                    device=request.pcm_name,
                    channels=request.channels,
                    rate=request.rate_hz,
                    format=getattr(self._alsa, f"PCM_FORMAT_{request.format_name}"),
                    periodsize=round(request.rate_hz * _PERIOD_S),
                    periods=_PERIODS,
                )
        except self._alsa.ALSAAudioError as error:
            raise _open_fault(request, str(error).rpartition(" [")[0] or str(error)) from error
        self.granted: dict[str, Any] = self._pcm.info()
        self.buffer_s: float = self.granted["buffer_size"] / self.granted["rate"]

    def formats(self) -> list[str]:
        """The names of the sample formats that the device offers."""
        return list(self._pcm.getformats())

    def read(self, wanted: int) -> tuple[bytes, float] | None:
        """Up to about `wanted` frames, and the monotonic time of their end.

        None if there are none yet. The first call starts capture.
        """
        period = self.granted["period_size"]
        pieces, total, count = [], 0, period
        try:
            while count == period and total < wanted:
                count, data = self._pcm.read()
                if count == -errno.EPIPE:
                    raise Overrun
                pieces.append(data)
                total += max(count, 0)
            waiting = self._pcm.avail()
        except self._alsa.ALSAAudioError as error:
            raise HearwhereError(
                f"Capture from {self._name} failed: {error}. Check its cable and power."
            ) from error
        if total == 0:
            return None
        if waiting < 0:  # the time of these frames is unknown; the next read will say why
            return None
        return b"".join(pieces), clock.now() - waiting / self.granted["rate"]

    def close(self) -> None:
        """Release the device."""
        self._pcm.close()


def absence(name: str, cause: str = "No such device") -> Absent:
    """The fault of a device whose card is not there."""
    return Absent(f"Cannot open {name}: {cause}. {_absent_remedy(name)}")


def _open_fault(request: Request, cause: str) -> InputError:
    # ENOENT is also what a name that ALSA has never heard of gives.
    if "No such device" in cause or ("No such" in cause and "hw:" in request.pcm_name):
        return absence(request.name, cause)
    remedies = (remedy for word, remedy in _OPEN_REMEDIES.items() if word in cause)
    remedy = next(remedies, None) or _absent_remedy(request.name)
    return InputError(f"Cannot open {request.name}: {cause}. {remedy}")


def _absent_remedy(name: str) -> str:
    if is_plugged_in(name):  # ALSA does not see a card that this user may not open
        return "Its card is plugged in: `edge-localize doctor` tells what is in the way."
    return "Plug it in, and check its name against `edge-localize devices`."


def _import_alsaaudio() -> Any:
    try:
        import alsaaudio
    except ImportError as error:
        raise HearwhereError(
            "Live capture needs pyalsaaudio. In the hearwhere folder, run `sudo scripts/install`, "
            "or with gcc and libasound2-dev installed, `pip install '.[alsa]'`."
        ) from error
    return alsaaudio
