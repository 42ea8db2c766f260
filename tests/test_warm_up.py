"""A kernel that was first compiled or loaded during capture would cost audio."""

import subprocess
import sys
from pathlib import Path

import pytest
from physics import LINE, SQUARE, save_rig

SCRIPT = """
import gc, sys
import numba, numpy as np
from physics import at, record, syllables
from hearwhere.edge.api import Hearing
from hearwhere.edge.daemon.warm_up import warm_up
from hearwhere.edge.rig.schema import read_toml, Path

def loaded():
    kernels = (o for o in gc.get_objects() if isinstance(o, numba.core.registry.CPUDispatcher))
    return {(k.__name__, signature) for k in kernels for signature in k.signatures}

hearing = Hearing(sys.argv[1], rate_hz=48000)
warm_up(hearing.rig, hearing._method)
before = loaded()
voices = [(syllables(5, n, 48000, [(n, n + 2.5)]), at(50 * n - 30, z=0.3)) for n in range(2)]
audio = record(read_toml(Path(sys.argv[1])), *voices, rate=48000)
audio[hearing.rig.columns[1], 100_000:] = 0
audio[list(hearing.rig.playback_columns), 50_000:70_000] = 0.1
for t in range(3, 6):
    hearing.add_pose(t, t // 4, 0, 5 * t)
assert any(step.sources for step in hearing.feed(audio.T))
print(*(loaded() - before), sep="\\n")
"""


@pytest.mark.parametrize(
    "arrays",
    [
        [{**SQUARE, "playback_channel": 4, "delays_us": [0, 3, 0, 1]}],
        [{**LINE, "position": [0, y, 0]} for y in (-1, 1)],
    ],
)
def test_no_kernel_is_left_to_load_after_the_warm_up(tmp_path, arrays):
    words = [sys.executable, "-c", SCRIPT, save_rig(tmp_path, {"array": arrays})]
    done = subprocess.run(words, capture_output=True, text=True, cwd=Path(__file__).parent)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr
