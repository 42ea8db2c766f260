"""Moving blocks from a source through the localizer to the outputs."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from hearwhere.edge.capture import clock
from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.files import file_blocks
from hearwhere.edge.daemon.messages import patient_messages
from hearwhere.edge.daemon.precompile import load_kernels, precompiled
from hearwhere.edge.daemon.replay import replayed, with_poses
from hearwhere.edge.daemon.stopping import Stop
from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.backend import log_choices
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.methods.base import Method
from hearwhere.edge.outputs.base import Context, OdasFormat, Output
from hearwhere.edge.outputs.lines import step_line
from hearwhere.edge.outputs.registry import OUTPUTS, open_output
from hearwhere.edge.outputs.stdout import Stdout
from hearwhere.edge.rig.model import Rig

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """The options of `run`."""

    recording: Path | None = None
    poses: Path | None = None
    real_time: bool = False  # replay at the pace of capture
    duration_s: float | None = None
    keep_steady: bool = False
    quiet: bool = False
    outputs: Mapping[str, str] = field(default_factory=dict)  # names in the registry, to values
    log_mb: float | None = None
    mcap_mb: float | None = None
    group_readable: bool = False
    utterances_mb: float | None = None
    odas_formats: Mapping[str, OdasFormat] = field(default_factory=dict)


def serve(
    rig: Rig,
    method: Method,
    job: Job,
    blocks: Iterable[Block] | None = None,
    opener: Callable[[str, str, Context], Output] = open_output,
) -> None:
    """Run until the audio or the duration ends, or until SIGINT, SIGTERM or SIGHUP.

    `blocks` stand in for the job's recording.
    """
    separate = any(OUTPUTS[name].separates for name in job.outputs)
    wishes = job.keep_steady, separate, "odas-separated" in job.outputs
    localizer = precompiled(rig, method, lambda: Localizer(rig, method, *wishes), separate)
    live = job.recording is None and blocks is None
    files = job.log_mb, job.mcap_mb, 0o640 if job.group_readable else 0o600
    audio = job.utterances_mb, separate, job.odas_formats
    context = Context(rig, live or job.real_time, localizer.add_pose, *files, *audio)
    with Stop() as stop, ExitStack() as stack:
        if context.live:
            stack.enter_context(patient_messages())
        outputs: dict[str, Output] = {}

        def get_ready() -> None:
            load_kernels(rig, method, context.live, separate)
            stop.listen()
            if not job.quiet:  # first, so that nothing delays it
                outputs["stdout"] = stack.enter_context(closing(Stdout(context.live)))
            for name, target in job.outputs.items():
                outputs[name] = stack.enter_context(closing(opener(name, target, context)))
            if live:
                log_choices()

        if live:
            from hearwhere.edge.capture.live import live_blocks

            blocks = stack.enter_context(closing(live_blocks(rig, get_ready)))
        else:
            if job.recording is not None:
                blocks = stack.enter_context(closing(file_blocks(job.recording, rig)))
                if job.poses is not None:
                    blocks = with_poses(blocks, job.poses, job.recording, rig, job.duration_s)
            blocks = replayed(blocks or (), get_ready, job.real_time)
        try:
            _pump(blocks, localizer, outputs, job.duration_s, stack, stop)
            if (rest := localizer.finish()) is not None:
                for output in outputs.values():
                    output.play(rest)
        finally:
            stop.closing()


def _pump(
    blocks: Iterable[Block],
    localizer: Localizer,
    outputs: dict[str, Output],
    duration_s: float | None,
    stack: ExitStack,
    stop: Stop,
) -> None:
    notifier = None
    if address := os.environ.get("NOTIFY_SOCKET"):
        from hearwhere.edge.daemon.systemd import Notifier

        notifier = stack.enter_context(closing(Notifier(address)))
    heard = stale_poses = False
    for block in blocks:
        for output in outputs.values():
            output.receive()
        step = localizer.step(block)
        if block.ended is not None:
            step.health.failing_outputs = tuple(n for n, out in outputs.items() if out.failing)
            step.health.lag_s = round(max(clock.now() - block.ended, 0.0), 4)
            if step.health.stale_poses and not stale_poses:
                _log.warning("Poses have stopped, so the rig's place is a guess. Check odometry.")
            stale_poses = step.health.stale_poses
        line = step_line(step)
        for output in outputs.values():
            output.write(step, line)
        if step.audio is not None:
            for output in outputs.values():
                output.play(step.audio)
        if notifier is not None:
            notifier.stepped(step.t, step.health)
        heard = heard or any(block.valid)
        if stop.asked:
            return
        if duration_s is not None and step.t >= duration_s:
            if not heard and block.ended is not None:
                raise InputError("No device gave any audio. `edge-localize doctor` says why.")
            return
