"""The view on the real pipeline in this process, one step at a time."""

import threading

from physics import RATE, hiss

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.lines import step_line
from hearwhere.edge.outputs.view.server import View
from hearwhere.edge.rig.load import build_rig


class Stage:
    """A context manager. Between blocks, `idle` repeats the last step without its evidence."""

    def __init__(self, tables, audio, method="direct-path", poses=(), port=0):
        self.rig = rig = build_rig(tables)
        self.blocks = array_blocks(audio, rig)
        self.localizer = Localizer(rig, load_method(method, rig, Options()))
        for pose in poses:
            self.localizer.add_pose(*pose)
        self.view = View(str(port), Context(rig, True, self.localizer.add_pose))
        self.port = self.view.port
        self.url = f"http://127.0.0.1:{self.port}/"
        self.lock, self._done, self._idler = threading.RLock(), threading.Event(), None
        self.hear(self.blocks.pop(0))

    def hear(self, block):
        with self.lock:
            self.step = self.localizer.step(block)
            self.view.write(self.step, step_line(self.step))

    def fall_silent(self, seconds):
        for block in array_blocks(hiss((self.rig.width, round(seconds * RATE))), self.rig):
            self.hear(block)

    def idle(self):
        with self.lock:
            found = self.step.evidence.detections
            self.step.evidence.detections = found._replace(groups=found.groups[:0])
            self.view.write(self.step, step_line(self.step))

    def keep_idling(self):
        """For clients that wait for an answer in this thread."""

        def idle():
            while not self._done.wait(0.1):
                self.idle()

        self._idler = threading.Thread(target=idle)
        self._idler.start()

    def close(self):
        if not self._done.is_set():
            self._done.set()
            if self._idler:
                self._idler.join()
            self.view.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
