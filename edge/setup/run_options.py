"""Refusing now what `run` would refuse at every boot."""

from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from hearwhere.edge.errors import InputError
from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
from hearwhere.edge.outputs.hub import parse_address, parse_path, parse_port
from hearwhere.edge.outputs.odas.links import Consumer
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.setup.odas_file import read_audio_formats


def check_run_options(given: Mapping[str, Any]) -> None:
    """`given` holds the parameters of `run`."""
    if given["recording"] or given["poses"] or given["real_time"]:
        raise InputError("The service listens live. Leave out --input, --poses and --real-time.")
    if given["record"] or not (given["mcap"] or "/").endswith("/"):
        raise InputError(
            "`run` replaces no file, so the service would start only once. Leave out --record, "
            "and give --mcap a folder, ending in /."
        )
    pipe = given["speaker_pcm"]
    if given["separated"] or (pipe and not Path(pipe).is_fifo()):
        raise InputError(
            "`run` replaces no file, so the service would start only once. Leave out --separated, "
            "and give --speaker-pcm a named pipe; or use --utterances or --audio-socket."
        )
    if given["audio_socket"] is not None:
        parse_path(given["audio_socket"], "--audio-socket")
    if given["odas_config"] is not None:
        read_audio_formats(given["odas_config"])
    if given["socket"] is not None:
        parse_address(given["socket"], "--socket")
    if given["view"] is not None:
        parse_port(given["view"], "--view")
    for kind in ("tracked", "potential", "separated", "postfiltered"):
        if (target := given[f"odas_{kind}"]) is not None:
            Consumer.parse(target, f"--odas-{kind}")
    if given["model"] is not None or given["method"] != DEFAULT_METHOD:
        # ONNX Runtime can crash an Orin that TensorRT serves well, so a crash is no verdict.
        with ProcessPoolExecutor(1, get_context("spawn")) as child, suppress(BrokenExecutor):
            child.submit(_try_method, given["rig_file"], given["method"], given["model"]).result()


def _try_method(rig_file: Path, method: str, model: Path | None) -> None:
    from hearwhere.edge.methods.base import Options

    load_method(method, load_rig(rig_file), Options(model, "onnxruntime"))
