"""The checks that may crash or hang. Each runs as this module's main, and prints its findings."""

import logging
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import hearwhere.edge
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.backend import Backend, open_backend
from hearwhere.edge.inference.cuda import CudaPipe
from hearwhere.edge.inference.gpu import import_driver
from hearwhere.edge.inference.model_file import ModelFile, read_model
from hearwhere.edge.setup.finding import Finding, failure
from hearwhere.edge.setup.references import reference_inputs, reference_outputs, shipped_models

# Of the outputs' deviation. INT8 rounding alone gives up to 0.07, and a stuck input 0.3 or more.
_TOLERANCE = 0.2
_TIMED_CALLS = 100
_DEMO_ERROR_M = 0.5


def check_backend(name: str) -> Iterator[Finding]:
    """Every shipped model on one back end."""
    for path in shipped_models():
        model = read_model(path)
        yield check_model(model, open_backend(model, name), name)


def check_model(model: ModelFile, backend: Backend, name: str) -> Finding:
    """Compare a back end's outputs with the stored ones, and time it."""
    inputs, expected = reference_inputs(model), reference_outputs(model)
    found = np.array([backend.infer(case).copy() for case in inputs])
    error = float(np.sqrt(np.mean((found - expected) ** 2)) / expected.std())
    if not error <= _TOLERANCE:
        detail = f"{backend.description} is {error:.0%} off the reference outputs."
        remedy = "Use the other --backend, and report this with doctor's output."
        return Finding("fail", name, model.path.stem, detail, remedy)
    waits, cpu_s = [], time.process_time()
    for call in range(_TIMED_CALLS):
        start = time.perf_counter()
        backend.infer(inputs[call % len(inputs)])
        waits.append(1e6 * (time.perf_counter() - start))
    cpu_us, median_us = 1e6 * (time.process_time() - cpu_s) / _TIMED_CALLS, float(np.median(waits))
    detail = (
        f"{error:.1%} off the reference, {median_us:.0f} us a call ({cpu_us:.0f} us of CPU), "
        f"on {backend.description}."
    )
    figures = {"error": error, "median_us": median_us, "worst_us": max(waits), "cpu_us": cpu_us}
    return Finding("ok", name, model.path.stem, detail, figures=figures)


def check_cuda() -> Iterator[Finding]:
    """The driver, and this user's access to the GPU."""
    yield Finding("ok", "cuda", "GPU", f"{CudaPipe(import_driver(), (1,), (1,)).describe_gpu()}.")


def check_pipeline() -> Iterator[Finding]:
    """The demo's recording, through the kernels as this machine compiles them."""
    from hearwhere.edge.capture.files import file_blocks
    from hearwhere.edge.localizer import Localizer
    from hearwhere.edge.methods.base import Options
    from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
    from hearwhere.edge.rig.load import load_rig
    from hearwhere.edge.tables import read_table

    folder = Path(hearwhere.edge.__file__).parent / "demo"
    rig = load_rig(folder / "rig.toml")
    method = load_method(DEFAULT_METHOD, rig, Options())
    blocks = list(file_blocks(folder / "recording.flac", rig))
    for _ in ("compiling", "timed"):
        localizer, start = Localizer(rig, method), time.process_time()
        steps = [localizer.step(block) for block in blocks]
    share, error_m = (time.process_time() - start) / steps[-1].t, 0.0
    for row in read_table(folder / "truth.csv", ("start", "end", "x", "y")):
        during = (step for step in steps if row.number("start") < step.t <= row.number("end"))
        places = [s.position for step in during for s in step.sources[:1] if s.position]
        truth = row.number("x"), row.number("y")
        error_m = max(error_m, math.dist(places[-1][:2], truth) if places else math.inf)
    detail = f"talkers placed within {error_m:.2f} m, with {share:.1%} of a core for 8 microphones."
    if error_m > _DEMO_ERROR_M:
        yield Finding("fail", "pipeline", "demo", detail, "Report this with doctor's output.")
    elif share > 1:
        yield Finding("fail", "pipeline", "demo", detail, "Choose a faster mode with nvpmodel.")
    else:
        yield Finding("ok", "pipeline", "demo", detail, "", {"error_m": error_m, "cpu": share})


def _main(check: str) -> None:
    logging.basicConfig(format="%(message)s")
    probes = {"cuda": check_cuda, "pipeline": check_pipeline}
    try:
        for finding in probes[check]() if check in probes else check_backend(check):
            print(finding.as_json(), flush=True)
    except HearwhereError as error:
        print(failure(check, "start", error).as_json(), flush=True)


if __name__ == "__main__":
    _main(sys.argv[1])
