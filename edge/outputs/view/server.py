"""The live view as an output of the daemon."""

import logging
from collections.abc import Sequence
from typing import cast

from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.fusion.layout import Layout
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import Context, Output
from hearwhere.edge.outputs.hub import Hub, parse_port
from hearwhere.edge.outputs.view.feed import Place, layout_event, step_event
from hearwhere.edge.outputs.view.visitor import Visitor, page_replies

_log = logging.getLogger(__name__)

PATIENCE_STEPS = round(10 / STEP_S)  # for a request to arrive, or a reply to be taken
_READS = 6  # in a step: as many connections as a browser opens, since a request is slow to parse


class View(Output):
    """`target` is a loopback port. `truth` marks on the plan where talkers really are."""

    def __init__(self, target: str, context: Context, truth: Sequence[Place] = ()) -> None:
        port, replies = parse_port(target, "--view"), page_replies()
        self._hub = Hub(port, lambda connection: Visitor(connection, replies), _READS)
        self.port = self._hub.port
        self._rig, self._truth, self._announced = context.rig, truth, False
        self._layout: Layout | None = None
        self._layout_event = b""

    def write(self, step: Step, line: bytes) -> None:
        """See `Output`. Requests are read here too, since the step has no need of them."""
        if not self._announced:  # only now would a browser get an answer
            _log.info("The live view is at http://127.0.0.1:%d/", self.port)
            self._announced = True
        self._hub.serve()
        event = b""
        for visitor in cast(list[Visitor], self._hub.clients):
            if visitor.watching:
                event = event or step_event(self._rig, step, line)
                self._show(visitor, step.evidence.detections.layout, event)
            else:
                visitor.stalled_for += 1
            if visitor.stalled_for > PATIENCE_STEPS:
                visitor.open = False

    def close(self) -> None:
        """See `Output`."""
        self._hub.close()

    def _show(self, visitor: Visitor, layout: Layout, event: bytes) -> None:
        if layout is not self._layout:
            self._layout, self._layout_event = layout, layout_event(layout, self._truth)
        if visitor.send(
            event if visitor.layout is self._layout_event else self._layout_event + event
        ):
            visitor.layout = self._layout_event
