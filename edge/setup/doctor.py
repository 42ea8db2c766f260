"""`doctor`'s round of checks."""

import json
import logging
import platform
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hearwhere.edge.inference.backend import tensorrt_is_installed
from hearwhere.edge.machine import jetson_release, read_fact, system_path
from hearwhere.edge.methods.registry import DEFAULT_METHOD
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.setup.device_checks import check_devices
from hearwhere.edge.setup.finding import Finding

_log = logging.getLogger(__name__)

_PROBE_TIMEOUT_S = 1800
_CRASH_REMEDIES = {
    "onnxruntime": "On an Orin, bring all cores online (`sudo nvpmodel -m 0`), or use TensorRT.",
    "tensorrt": "Install JetPack's python3-libnvinfer again, or use --backend onnxruntime.",
    "cuda": "Install the cuda12 extra on JetPack 6, and cuda13 on JetPack 7.",
    "pipeline": "Put right any back end that failed, or else install hearwhere again.",
}


def examine(rig_file: Path | None, parts: tuple[str, ...], seconds: float) -> Iterator[Finding]:
    """Findings, as they are made."""
    rig = None if rig_file is None else load_rig(rig_file)
    yield _system()
    if "devices" in parts:
        yield from check_devices(rig, seconds)
    if "backends" in parts:
        yield from _backends()
    if "pipeline" in parts:
        _log.info("Replaying the demo. The first time, compiling can take minutes.")
        yield from _probe("pipeline")


def _system() -> Finding:
    model = read_fact(system_path("proc/device-tree/model")) or platform.machine()
    detail = f"Python {platform.python_version()}"
    if release := re.search(r"R(\d+).*?REVISION: (\d+)", jetson_release()):
        detail += f", Jetson Linux {release[1]}.{release[2]}"
        if (int(release[1]), int(release[2])) < (36, 4):
            remedy = "TensorRT 10 needs JetPack 6.1 or later: upgrade it."
            return Finding("warn", "system", model, f"{detail}.", remedy)
    return Finding("ok", "system", model, f"{detail}.")


def _backends() -> Iterator[Finding]:
    on_gpu: list[Finding] = []
    if tensorrt_is_installed() or jetson_release():
        yield from _probe("cuda")
        _log.info("Checking TensorRT. The first time, building its engines can take minutes.")
        yield from (on_gpu := _probe("tensorrt"))
    else:
        yield Finding(
            "skip", "tensorrt", "GPU", "this is no Jetson, and TensorRT is not installed."
        )
    gpu_works = bool(on_gpu) and all(finding.status == "ok" for finding in on_gpu)
    on_cpu = _probe("onnxruntime")
    for finding in on_cpu:  # where TensorRT works, ONNX Runtime is never imported
        yield replace(finding, status="warn") if gpu_works and finding.remedy else finding
    costs = {
        finding.check: finding.figures["cpu_us"]
        for finding in on_gpu + on_cpu
        if finding.subject == DEFAULT_METHOD and finding.figures
    }
    if len(costs) == 2:
        cheaper = min(costs, key=costs.__getitem__)
        yield Finding("ok", "backend", DEFAULT_METHOD, f"--backend {cheaper} takes less CPU here.")


def _probe(check: str) -> list[Finding]:
    words = [sys.executable, "-m", "hearwhere.edge.setup.probes", check]
    try:
        done = subprocess.run(
            words,
            cwd="/",  # -m would import from the user's folder
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        detail = f"no answer in {_PROBE_TIMEOUT_S // 60} minutes."
        return [Finding("fail", check, "process", detail, _CRASH_REMEDIES[check])]
    # Libraries print lines of their own.
    rows = [json.loads(line) for line in re.findall(r'\{"status".*', done.stdout)]
    findings = [Finding(**{k: v for k, v in row.items() if k != "version"}) for row in rows]
    if done.returncode or not findings:
        how = signal.strsignal(-done.returncode) if done.returncode < 0 else "stopped"
        last_words = done.stderr.strip().rpartition("\n")[2]
        detail = f"{how}. {last_words}".strip()
        findings.append(Finding("fail", check, "process", detail, _CRASH_REMEDIES[check]))
    elif done.stderr.strip() and any(finding.status == "fail" for finding in findings):
        _log.warning("%s", done.stderr.strip())
    return findings
