"""`--backend auto` when the GPU comes late, or when TensorRT's builder crashes."""

import importlib.machinery
import sys
import threading

import numpy as np
import pytest
from daemons import eventually
from fakegpu import stand_ins

from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference import late_gpu
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import SHIPPED, read_model

MODEL = read_model(SHIPPED / "direct-path.onnx")
# The driver as child processes find it.
DRIVER = """
import enum, pathlib
CUresult = enum.Enum("CUresult", "CUDA_SUCCESS CUDA_ERROR_NO_DEVICE")
def cuInit(flags):
    ready = pathlib.Path({ready!r}).exists()
    return (CUresult.CUDA_SUCCESS if ready else CUresult.CUDA_ERROR_NO_DEVICE,)
cuDeviceGet = cuInit
"""


@pytest.fixture
def jetson(tmp_path, monkeypatch):
    """Installs TensorRT and a driver. The GPU is there once the file `ready` is."""
    (tmp_path / "cuda/bindings").mkdir(parents=True)
    (tmp_path / "cuda/__init__.py").touch()
    (tmp_path / "cuda/bindings/driver.py").write_text(DRIVER.format(ready=str(tmp_path / "ready")))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(late_gpu, "_FIRST_WAIT_S", 0.05)

    def install(**options):
        trt, driver = stand_ins(MODEL, **options)
        trt.__spec__ = importlib.machinery.ModuleSpec("tensorrt", None)
        monkeypatch.setitem(sys.modules, "tensorrt", trt)
        monkeypatch.setitem(sys.modules, "cuda.bindings.driver", driver)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        return trt, driver

    return install


def test_a_late_gpu_takes_over_and_inference_never_waits_for_it(jetson, tmp_path, caplog):
    loading, loaded = threading.Event(), threading.Event()
    _, driver = jetson(accepts=lambda plan: loading.set() or loaded.wait(300))
    backend, features = open_backend(MODEL), np.ones(MODEL.input_shape, np.float32)
    expected = backend.infer(features).copy()
    assert "CUDA_ERROR_NO_DEVICE" in caplog.text and "ONNX Runtime" in backend.description
    assert not driver.threads  # this process has left CUDA alone

    (tmp_path / "ready").touch()
    assert loading.wait(300)
    np.testing.assert_array_equal(backend.infer(features), expected)
    assert "ONNX Runtime" in backend.description
    loaded.set()
    eventually(lambda: "TensorRT" in backend.description)
    np.testing.assert_array_equal(backend.infer(features), expected)
    assert threading.current_thread() in driver.threads


def test_a_crash_in_the_builder_falls_back_only_for_auto(jetson, tmp_path, caplog):
    trt, _ = jetson()
    (tmp_path / "ready").touch()
    (tmp_path / "killed_builder.py").write_text("import os\nos.kill(os.getpid(), 9)")
    trt.__name__ = "killed_builder"
    assert "ONNX Runtime" in open_backend(MODEL).description and "Killed" in caplog.text
    with pytest.raises(HearwhereError, match=r"could not build an engine.*Killed"):
        open_backend(MODEL, "tensorrt")
