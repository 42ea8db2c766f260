"""Nothing leaves the machine, though ONNX Runtime reports to its maker unless told not to."""

import importlib.metadata
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from commands import installed

import hearwhere.edge

DEMO = Path(hearwhere.edge.__file__).parent / "demo"
FILES = DEMO / "rig.toml", DEMO / "recording.flac"
API = "import sys, hearwhere.edge.api as api; print(*api.Hearing(sys.argv[1]).replay(sys.argv[2]))"
# An upload may come later than a test can wait, so the switch itself is watched too.
IMPORTER = """
import importlib, os, sys
class Watch:
    def find_spec(name, *_):
        if name == "onnxruntime":
            assert os.environ.get("ORT_DISABLE_TELEMETRY") == "1"
sys.meta_path.insert(0, Watch)
importlib.import_module(sys.argv[1])
import onnxruntime
"""
COMMANDS = importlib.metadata.distribution("hearwhere").entry_points


@pytest.fixture(scope="module")
def blocker(tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "nonetwork.so"
    source = Path(__file__).with_name("nonetwork.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", path, source, "-ldl"], check=True)
    return path


@pytest.fixture
def attempts(blocker, tmp_path):
    """Runs a program as a user would, but with no network. Gives its attempts to use one."""

    def attempts(*words, status=0):
        (log := tmp_path / "attempts").touch()
        (home := tmp_path / "home").mkdir()
        # ONNX Runtime keeps quiet by itself where it finds the marks of a CI run.
        kept = ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR")
        variables = {name: os.environ[name] for name in kept if name in os.environ}
        variables |= {"LD_PRELOAD": blocker, "NETWORK_LOG": log, "HOME": home}
        done = subprocess.run(words, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        # Telemetry would leave a device id, and a store of events to send later.
        assert all("hearwhere" in path.parts for path in home.rglob("*") if path.is_file())
        return log.read_text().split()

    return attempts


@pytest.mark.parametrize("module", [*(entry.module for entry in COMMANDS), "hearwhere.edge.api"])
def test_every_entry_point_turns_telemetry_off_in_time(attempts, module):
    assert attempts(sys.executable, "-c", IMPORTER, module) == []


def test_the_daemon_uses_no_network(attempts):
    assert attempts(installed("edge-localize"), "run", FILES[0], "--input", FILES[1]) == []


def test_the_api_uses_no_network(attempts):
    assert attempts(sys.executable, "-c", API, *FILES) == []


@pytest.mark.parametrize(
    ("use", "noted"), [("socket().connect", "socket"), ("create_connection", "getaddrinfo")]
)
def test_an_attempt_would_be_seen(attempts, use, noted):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"import socket; socket.{use}({server.getsockname()})"
        assert attempts(sys.executable, "-c", script, status=1) == [noted]
