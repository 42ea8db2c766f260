"""The cache of TensorRT engines."""

import dataclasses

import pytest

from hearwhere.edge.inference.engine_cache import cached_engine
from hearwhere.edge.inference.model_file import SHIPPED, read_model

MODEL = read_model(SHIPPED / "direct-path.onnx")


@pytest.fixture(autouse=True)
def engines(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HEARWHERE_SYSROOT", str(tmp_path))
    caplog.set_level("INFO", "hearwhere")
    return tmp_path / "hearwhere/engines"


def fetch(fresh, model=MODEL, platform="TensorRT 10.3 (Orin)", load=bytes):
    return cached_engine(model, platform, lambda: fresh, load)


def test_the_runner_builds_once_for_each_tensorrt_and_gpu(caplog):
    from fakegpu import tensorrt_on_host

    loaded = []
    for options in ({}, {}, {"gpu": "Thor"}, {"version": "10.16.0"}, {}):
        backend = tensorrt_on_host(MODEL, accepts=lambda p: not loaded.append(p), **options)
    assert caplog.text.count("Building an engine") == 3
    assert loaded[0] == loaded[1] == loaded[4] and len(loaded[0]) > 1000
    assert backend.description == "TensorRT 10.3.0 (Orin, sm11, CUDA 12.6)"


def test_another_model_or_jetson_release_gets_its_own_engine(tmp_path):
    assert (fetch(b"a"), fetch(b"b")) == (b"a", b"a")
    assert fetch(b"c", dataclasses.replace(MODEL, content=MODEL.content + b"x")) == b"c"
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/nv_tegra_release").write_text("# R36 (release), REVISION: 4.7\n")
    assert fetch(b"d") == b"d"


@pytest.mark.parametrize("spoil", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_engine_is_rebuilt_without_reaching_tensorrt(engines, caplog, spoil):
    fetch(b"old")
    (path,) = engines.iterdir()
    path.write_bytes(spoil(path.read_bytes()))
    assert fetch(b"new", load={b"new": "engine"}.__getitem__) == "engine"
    assert "damaged" in caplog.text and fetch(b"newer") == b"new"


def test_an_engine_that_tensorrt_refuses_is_replaced_and_never_stored(engines):
    assert fetch(b"bad", load=lambda plan: None) is None and not engines.exists()
    fetch(b"stale")
    assert fetch(b"good", load={b"good": "engine"}.get) == "engine"
    assert fetch(b"better") == b"good"


def test_a_failed_write_leaves_nothing_behind_and_the_engine_still_runs(
    engines, monkeypatch, caplog
):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert fetch(b"plan") == b"plan"
    assert "No space left" in caplog.text and not list(engines.iterdir())


def test_the_cache_does_not_grow_for_ever(engines):
    for version in range(20):
        fetch(b"first", platform=str(version))
    assert len(list(engines.iterdir())) == 16 and fetch(b"second", platform="19") == b"first"
