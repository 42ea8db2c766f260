"""The shipped recording, over and over, in the live view."""

import itertools
from dataclasses import replace

from hearwhere.edge.conventions import STEP_SAMPLES
from hearwhere.edge.daemon.loop import Job, serve
from hearwhere.edge.demo.replay import load_demo
from hearwhere.edge.outputs.view.server import View


def watch_demo(port: str, backend: str) -> None:
    """Serve the view, with the true places marked, until SIGINT or SIGTERM."""
    rig, method, blocks, turns = load_demo(backend)
    first, *rest = (block for block in blocks if block.samples.shape[1] == STEP_SAMPLES)
    loop = itertools.cycle([replace(first, dropout=(True,) * len(rig.devices)), *rest])
    job = Job(real_time=True, quiet=True, outputs={"view": port})
    truth = [turn.place for turn in turns]
    serve(rig, method, job, loop, lambda _, target, context: View(target, context, truth))
