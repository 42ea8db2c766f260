"""Each reader of users' files, on damaged copies of a good one: it works, or gives one message."""

import io
import random
import re
from contextlib import suppress

import numpy as np
import pytest
import sample_logs
from physics import LINE, save_rig

from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.files import file_blocks
from hearwhere.edge.capture.pose_file import read_poses
from hearwhere.edge.capture.recording import Recorder
from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.model_file import SHIPPED, read_model
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.logs.reading import Excerpt
from hearwhere.edge.logs.table import write_table
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.setup.from_odas import draft_from_odas

TOKENS = b'0 -1 -7.5 1e300 999999999999999999 nan inf null true "" [] {} , ; " \0 \xff'.split()
RIG = b"""temperature_c = 21
[[array]]
ula = { count = 4, spacing = 0.03 }
position = [0, 1, 0.5]
gains_db = [0, 1, 0, 0]
inverted = [1]
[[array]]
mics = [[0, 0, 0], [0.05, 0, 0], [0, 0.05, 0]]
channels = [4, 6, 5]
yaw_deg = 30
[area]
x = [0, 5]
z = 1.5
[[mask]]
azimuth_deg = [10, 40]
"""
ODAS = b"""raw: { fS = 16000; hopSize = 128; nBits = 16; nChannels = 3;
  interface: { type = "soundcard"; card = 1; device = 0; } }
mapping: { map: (1, 3); }
general: { speedofsound: { mu = 343.0; };
  mics = ({ mu = (0.0, -0.04, 0.0); direction = (1.0, 0.0, 0.0); angle = (80.0, 100.0); },
          { mu = (0.0, 0.04, 0.0); direction = (1.0, 0.0, 0.0); angle = (80.0, 100.0); });
  spatialfilters = ({ direction = (1.0, 0.0, 0.0); angle = (60.0, 70.0); }); }
"""


def damaged(content, rng):
    """One value replaced, or a few bytes anywhere."""
    if rng.random() < 0.6:
        start, end = rng.choice([m.span() for m in re.finditer(rb"[-\w.]+", content[-9999:])])
        start, end = (place + max(len(content) - 9999, 0) for place in (start, end))
    else:
        start = rng.randrange(len(content))
        end = start + rng.choice([0, 1, 5, len(content)])
    return content[:start] + rng.choice([*TOKENS, b"", b"\n", rng.randbytes(2)]) + content[end:]


def survives(path, content, read, count=400):
    path.write_bytes(content)
    read(path)
    rng = random.Random(0)
    for _ in range(count):
        path.write_bytes(damaged(content, rng))
        with suppress(InputError):
            read(path)


@pytest.mark.parametrize(
    ("content", "read"),
    [
        (RIG, load_rig),
        (ODAS, draft_from_odas),
        (b"t,x,y,yaw_deg\n0,0,0,0\n0.5,0.1,0,10\n1,0.2,0,20\n", lambda path: read_poses(path, 1)),
        (
            sample_logs.as_text(
                sample_logs.line(n, sample_logs.source(position=[1, 2, 0])) for n in (1, 2)
            ).encode(),
            lambda path: write_table(Excerpt(path), io.BytesIO()),
        ),
        ((SHIPPED / "direct-path.onnx").read_bytes(), read_model),
    ],
    ids=["rig", "odas", "poses", "log", "model"],
)
def test_a_damaged_file_is_read_or_refused(tmp_path, content, read):
    survives(tmp_path / "file", content, read)


def test_a_recording_with_damaged_events_is_replayed_or_refused(tmp_path):
    rig = load_rig(save_rig(tmp_path, {"array": [LINE]}))
    recorder, method = Recorder(tmp_path / "a.wav", rig), load_method("srp-phat", rig, Options())
    for step in range(3):
        samples, pose = np.zeros((4, 1024), np.float32), (step, 0, 0.1, 0, 0)
        recorder.write(Block(samples, (step != 1,), (False,), 1e9, None, step, pose=pose))
    recorder.close()

    def replay(_):
        localizer = Localizer(rig, method)
        times = [localizer.step(block).t for block in file_blocks(tmp_path / "a.wav", rig)]
        assert times == sorted(set(times)) and times[-1] < 0.4

    events = tmp_path / "a.events.jsonl"
    survives(events, events.read_bytes(), replay, count=200)
