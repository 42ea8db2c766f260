"""The CUDA half of the TensorRT runner, on a real GPU. Torch stands in for the engine."""

import numpy as np
import pytest

from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.cuda import CudaPipe

torch = pytest.importorskip("torch")
driver = pytest.importorskip("cuda.bindings.driver")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SHAPE = (1, 3, 5, 7)


class DeviceMemory:
    def __init__(self, address):
        self.__cuda_array_interface__ = {
            "shape": SHAPE,
            "typestr": "<f4",
            "data": (address, False),
            "version": 3,
        }


def tripling(pipe, calls, spoil_capture=False):
    source, target = (
        torch.as_tensor(DeviceMemory(address), device="cuda")
        for address in (pipe.input_address, pipe.output_address)
    )

    def enqueue(stream):
        calls.append(stream)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            torch.mul(source, 3, out=target)
        if spoil_capture:  # not allowed while a stream is captured
            driver.cuStreamSynchronize(stream)
        return True

    return enqueue


@needs_gpu
@pytest.mark.parametrize("spoil_capture", [False, True])
def test_each_input_comes_back_worked_on(spoil_capture):
    pipe, calls = CudaPipe(driver, SHAPE, SHAPE), []
    pipe.attach(tripling(pipe, calls, spoil_capture))
    for features in np.random.default_rng(0).random((50, *SHAPE), np.float32):
        np.testing.assert_array_equal(pipe.infer(features), 3 * features)
    assert (pipe.graph is None) == spoil_capture
    assert len(calls) == (52 if spoil_capture else 2)  # a graph replays without the engine
    assert len(set(calls)) == 1 and calls[0] != 0


@needs_gpu
def test_a_failed_run_is_an_error():
    with pytest.raises(HearwhereError, match="failed to run"):
        CudaPipe(driver, SHAPE, SHAPE).attach(lambda stream: False)


@needs_gpu
def test_closing_frees_the_device_memory():
    before = torch.cuda.mem_get_info()[0]
    pipe = CudaPipe(driver, (1 << 26,), (1 << 26,))
    assert torch.cuda.mem_get_info()[0] <= before - (1 << 29)
    pipe.close()
    assert torch.cuda.mem_get_info()[0] > before - (1 << 26)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no CUDA device")
def test_no_driver_gives_a_message():
    with pytest.raises(HearwhereError, match="Check the driver"):
        CudaPipe(driver, SHAPE, SHAPE)
