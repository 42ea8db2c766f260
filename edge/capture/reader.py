"""Keeping one device open and read, in a thread of its own: a driver that hangs stops no other."""

import logging
import threading
from contextlib import closing

from hearwhere.edge.capture import clock
from hearwhere.edge.capture.alsa import AlsaDevice
from hearwhere.edge.capture.pcm import Absent, Overrun
from hearwhere.edge.capture.timeline import Timeline
from hearwhere.edge.conventions import RATE_HZ, STEP_S, STEP_SAMPLES
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.rig.model import Device

_log = logging.getLogger(__name__)

_RETRY_S = 0.25
_HUNG_S = 1.0
_MARGIN_S = 0.001  # USB hands over its frames once a millisecond
# Any further backlog stays with the driver, whose overrun then bounds the lag.
_AHEAD = 3 * STEP_SAMPLES


class Reader:
    """`changed` guards `timeline`, and is notified when a step is complete or the device lost."""

    def __init__(self, device: Device, rig_origin: str, changed: threading.Condition) -> None:
        self.name = str(device.name)
        self.timeline: Timeline | None = None
        self.fault: HearwhereError | None = None  # why it is lost
        self.overruns = 0
        self._device, self._rig_origin, self._changed = device, rig_origin, changed
        self._stopping = False
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)
        self._opened: AlsaDevice | None = None
        try:  # any other fault at the start is the user's to mend now
            self._opened = AlsaDevice(device, rig_origin)
        except Absent as error:
            self.lose(error)

    def start(self) -> None:
        """Start capture."""
        self._thread.start()

    def stop(self) -> None:
        """Ask for capture to end."""
        self._stopping = True

    def close(self) -> None:
        """Release the device, unless its driver hangs."""
        self.stop()
        if self._thread.is_alive():
            self._thread.join(1.5 * STEP_S)
        elif self._opened is not None:
            self._opened.close()

    def lose(self, fault: HearwhereError) -> None:
        """Count the device as lost until it next delivers."""
        if self.fault is None:
            _log.warning("%s Carrying on without it until it is back.", fault)
        self.fault = fault

    def silence(self) -> HearwhereError:
        """The fault of a device that is open but sends nothing."""
        return HearwhereError(f"{self.name} sends no audio. Replug it if that lasts.")

    def _keep_reading(self) -> None:
        while not self._stopping:
            try:
                opened, self._opened = self._opened, None
                with closing(opened or AlsaDevice(self._device, self._rig_origin)) as device:
                    self._read(device)
            except HearwhereError as error:
                with self._changed:
                    self.timeline = None
                    self.lose(error)
                    self._changed.notify()
                clock.sleep(_RETRY_S)

    def _read(self, device: AlsaDevice) -> None:
        timeline, silent_s = Timeline(self._device.width, device.rate_hz), 0.0
        wanted = round(2 * STEP_S * device.rate_hz)
        while not self._stopping:
            if timeline.ahead > _AHEAD:
                clock.sleep(STEP_S / 8)
                continue
            try:
                captured = device.read(wanted)
            except Overrun:
                self.overruns += 1
                _log.warning("%s overran: some audio was lost.", self.name)
                timeline, self.timeline = Timeline(self._device.width, device.rate_hz), None
                continue
            if captured is None:
                if silent_s > _HUNG_S:
                    raise self.silence()
                pause_s = min(_MARGIN_S + silent_s / 2, STEP_S / 2)
                silent_s += pause_s
            else:
                with self._changed:
                    timeline.add(*captured)
                    self._found(timeline)
                    pause_s, silent_s = timeline.missing / RATE_HZ + _MARGIN_S, 0.0
                if len(captured[0]) >= wanted:
                    continue
            clock.sleep(pause_s)

    def _found(self, timeline: Timeline) -> None:
        if self.fault is not None:
            self.fault = None
            _log.info("%s is back.", self.name)
        if timeline is not self.timeline or timeline.ahead >= STEP_SAMPLES:
            self.timeline = timeline
            self._changed.notify()
