"""The one path from blocks to detections, for a stream's steps and for whole clips."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from hearwhere.edge.capture.block import Block
from hearwhere.edge.frontend.stage import FrontEnd
from hearwhere.edge.fusion.detections import Detections, Fusion
from hearwhere.edge.fusion.layout import Layout
from hearwhere.edge.fusion.pool import Pool
from hearwhere.edge.methods.bank import EstimatorBank
from hearwhere.edge.methods.base import Method, SpatialSpectrum
from hearwhere.edge.rig.model import Rig

Clip = Callable[[], Iterable[Block]]  # gives its blocks anew at each call


class Detector:
    """The front end, a method and fusion, one after the other."""

    def __init__(self, rig: Rig, method: Method, keep_steady: bool = False) -> None:
        self._rig, self._errors = rig, method.errors
        self.front_end = FrontEnd(rig, method.whole_rig)
        self._bank = EstimatorBank(method, self.front_end.subarrays, keep_steady)
        self._lay_out()

    @property
    def layout(self) -> Layout:
        """That of the latest detections."""
        return self._fusion.layout

    def step(self, block: Block) -> Detections:
        """The detections in the next block of a stream."""
        self.front_end.watch(block)
        return self.detect(self._bank.spectra(self.front_end.channels(block)))

    def clip(self, clip: Clip, keep_steady: bool = False) -> tuple[Detections, int]:
        """The detections in all of a clip's steps together, and the number of those."""
        pools: dict[int, Pool] = defaultdict(Pool)
        steps = 0
        for spectra in self.clip_spectra(clip, keep_steady):
            for subarray, spectrum in spectra.items():
                if len(spectrum.scores):
                    pools[subarray].add(spectrum, steps)
            steps += 1
        return self.detect({index: pool.spectrum() for index, pool in pools.items()}, steps), steps

    def clip_spectra(self, clip: Clip, keep_steady: bool) -> Iterator[dict[int, SpatialSpectrum]]:
        """Each step's spectra, after a first pass has learnt the clip's background and faults."""
        front_end, bank = self.front_end, self._bank
        front_end.forget()
        bank.forget(keep_steady)
        for first_pass in (True, False):
            subarrays = front_end.subarrays
            for block in clip():
                if first_pass:
                    front_end.watch(block, streaming=False)
                bank.study(front_end.channels(block))
            front_end.rewind()
            bank.rewind()
            if subarrays is front_end.subarrays:  # or else a microphone turned out to have failed
                break
        for block in clip():
            yield bank.spectra(front_end.channels(block))

    def detect(self, spectra: dict[int, SpatialSpectrum], steps: int = 1) -> Detections:
        """The detections in spectra that were gathered over `steps`."""
        if self._subarrays is not self.front_end.subarrays:
            self._lay_out()
        return self._fusion.detect(spectra, steps)

    def _lay_out(self) -> None:
        self._subarrays = self.front_end.subarrays
        layout = Layout.of(self._rig, self._subarrays, self._bank.grids)
        self._fusion = Fusion(layout, self._errors)
