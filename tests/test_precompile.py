"""Starting with kernels missing: a child compiles them, and the start survives its crash."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import installed
from daemons import eventually, looping_talker
from physics import SQUARE, save_audio, save_rig

from hearwhere.edge.child import Child
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.load import load_rig

TABLES = {"array": [{**SQUARE, "device": "mic"}]}
API = "import sys, hearwhere.edge.api as api; print(*api.Hearing(sys.argv[1]).replay(sys.argv[2]))"


def start(words, **variables):
    """Numba says what it loads and saves: on stdout, which for a child is our stderr."""
    variables |= {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0 and "azimuth_deg" in done.stdout, done.stderr
    return done


@pytest.fixture
def programs(tmp_path, plug_in):
    audio = looping_talker(TABLES)
    plug_in(audio, extra="loop 1;")
    rig, clip = save_rig(tmp_path, TABLES), save_audio(tmp_path, audio)
    return {
        "live": [installed("edge-localize"), "run", rig, "--duration", "1.5"],
        "replay": [installed("edge-localize"), "run", rig, "--input", clip],
        "locate": [installed("edge-localize"), "locate", rig, clip],
        "api": [sys.executable, "-c", API, rig, clip],
    }


@pytest.fixture
def after_a_power_cut(programs, tmp_path):
    """Gives a copy of the cache, in which a file of a small module that every step needs is cut."""

    def cut(suffix, share, program="replay"):
        words = programs["locate" if program == "locate" else "replay"]
        before_first_line = start(words).stdout.partition('{"')[0]
        loaded = [Path(name) for name in re.findall("data loaded from '(.*)'", before_first_line)]
        data = min(loaded, key=lambda path: sum(p.stat().st_size for p in path.parent.iterdir()))
        root = data.parents[2]
        copy = shutil.copytree(root, tmp_path / "cache/hearwhere")
        path = copy / data.relative_to(root)
        path = path if suffix == "nbc" else path.with_suffix("").with_suffix(".nbi")
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        return str(copy.parent)

    return cut


@pytest.mark.parametrize(
    ("program", "suffix", "share"),
    [("live", "nbi", 0), ("replay", "nbc", 0.5), ("locate", "nbi", 0.5), ("api", "nbc", 0)],
)
def test_a_child_rebuilds_a_cut_file(programs, after_a_power_cut, program, suffix, share):
    done = start(programs[program], NUMBA_CACHE_DIR=after_a_power_cut(suffix, share, program))
    assert "data saved" in done.stderr and "data saved" not in done.stdout


def test_a_crash_of_the_child_is_survived(programs, after_a_power_cut, tmp_path):
    cache = after_a_power_cut("nbi", 0.5)
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif sys.orig_argv[1] == '-c':\n    os.kill(os.getpid(), 9)"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    done = start(programs["replay"], NUMBA_CACHE_DIR=cache, PYTHONPATH=path)
    assert "Killed" in done.stderr and "data saved" in done.stdout
    assert "data saved" not in start(programs["replay"], NUMBA_CACHE_DIR=cache).stdout


def test_a_childs_answer_or_refusal_comes_back_and_its_printing_does_not(tmp_path, capfd):
    assert Child(os.write, 1, b"noise").result() == 5
    assert capfd.readouterr() == ("", "noise")
    with pytest.raises(InputError, match=r"absent\.toml"):
        Child(load_rig, tmp_path / "absent.toml").result()


def test_a_child_does_not_outlive_a_parent_that_is_killed(tmp_path):
    work = f"open({str(tmp_path / 'busy')!r}, 'w'); import time; time.sleep(600)"
    script = f"from hearwhere.edge.child import Child; Child(exec, {work!r}).result()"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as parent:
        eventually((tmp_path / "busy").exists)
        parent.kill()
        assert parent.communicate(timeout=120)[1] == b""  # the child holds this pipe too
