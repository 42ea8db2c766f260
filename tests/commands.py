"""Running the installed commands, and the pipeline in this process."""

import json
import subprocess
import sys
from pathlib import Path

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.locate import Locator
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.load import build_rig


def installed(name):
    return str(Path(sys.executable).with_name(name))


def command(name, *arguments, **options):
    words = [installed(name), *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=600, **options)


def lines(*arguments, **options):
    """The lines of an `edge-localize` command that must succeed."""
    done = command("edge-localize", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(*arguments, name="edge-localize", status=2, **options):
    """The one message of a command that must refuse."""
    done = command(name, *arguments, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    said = [line for line in done.stderr.splitlines() if not line.startswith("Compiling for")]
    assert len(said) == 1, done.stderr
    return done.stderr


def locate(tables, audio, method="direct-path", model=None):
    """The sources of a clip (channel, sample)."""
    rig = build_rig(tables)
    blocks = array_blocks(audio, rig)
    return Locator(rig, load_method(method, rig, Options(model)))(lambda: blocks).sources


def follow(tables, audio, poses=(), method="direct-path", keep_steady=False):
    """The steps of a stream (channel, sample)."""
    rig = build_rig(tables)
    localizer = Localizer(rig, load_method(method, rig, Options()), keep_steady)
    for pose in poses:
        localizer.add_pose(*pose)
    return [localizer.step(block) for block in array_blocks(audio, rig)]
