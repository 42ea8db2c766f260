"""NVIDIA's libraries, and whether the GPU answers. A child imports this, so it needs no NumPy."""

import importlib
from contextlib import closing
from typing import Any

from hearwhere.edge.child import Child, ChildCrashedError
from hearwhere.edge.errors import HearwhereError


class CudaError(HearwhereError):
    """The driver refused a call, as it does until the GPU is ready after a boot."""


def import_tensorrt() -> Any:
    """The `tensorrt` module, if it is new enough."""
    trt = _import(
        "tensorrt",
        "On a Jetson, install hearwhere with `sudo scripts/install`, which brings in apt's "
        "python3-libnvinfer. Elsewhere, use --backend onnxruntime.",
    )
    if int(trt.__version__.split(".")[0]) < 10:
        raise HearwhereError(
            f"TensorRT {trt.__version__} is too old. Use JetPack 6.1 or later, "
            "or --backend onnxruntime."
        )
    return trt


def import_driver() -> Any:
    """CUDA's driver interface."""
    return _import(
        "cuda.bindings.driver",
        "Install hearwhere's cuda12 extra (JetPack 6) or cuda13 (JetPack 7).",
    )


def call_driver(driver: Any, name: str, *arguments: object) -> Any:
    """The result of one of the driver's functions."""
    remedy = "Check the driver, and that this user is in the video and render groups."
    try:
        status, *results = getattr(driver, name)(*arguments)
    except RuntimeError as error:  # how the bindings report that there is no driver
        raise CudaError(f"CUDA is not available: {error}. {remedy}") from error
    if status != driver.CUresult.CUDA_SUCCESS:
        raise CudaError(f"CUDA's {name} failed with {status.name}. {remedy}")
    return results[0] if results else None


def check_gpu() -> None:
    """Raise `CudaError` unless the GPU answers, or `HearwhereError` if a library is missing."""
    try:
        # A process in which cuInit has failed may never get the GPU, so a child goes first.
        with closing(Child(_find_device)) as child:
            # This is done meanwhile, and even with no GPU yet: later it would hold up the loop.
            import_tensorrt()
            child.result()
    except ChildCrashedError as error:
        raise CudaError(f"CUDA could not be tried: {error}.") from error


def _find_device() -> None:
    driver = import_driver()
    call_driver(driver, "cuInit", 0)
    call_driver(driver, "cuDeviceGet", 0)


def _import(name: str, remedy: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise HearwhereError(f"Cannot import {name}: {error}. {remedy}") from error
