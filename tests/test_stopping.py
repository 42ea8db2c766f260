"""Signals, at the moments when libraries lose a `KeyboardInterrupt` or turn it into a crash."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import installed
from daemons import Daemon, eventually
from physics import LINE, save_audio, save_rig

SCRIPT = """
import os, signal, sys, time
from hearwhere.edge.cli.main import main
from hearwhere.edge.{module} import {owner} as owner

def hostile(*arguments, usual=owner.{name}):
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep({seconds})
    except KeyboardInterrupt:
        {reaction}
    return usual(*arguments)

owner.{name} = hostile
main()
"""
STAGES = {
    "start": {"module": "rig", "owner": "load", "name": "load_rig"},
    "step": {"module": "localizer", "owner": "Localizer", "name": "step"},
}


@pytest.fixture
def replay(tmp_path):
    clip = save_audio(tmp_path, np.zeros((4, 16000 * 60)))
    return "run", save_rig(tmp_path, {"array": [LINE]}), "--input", clip


def run(replay, stage, seconds, reaction):
    script = SCRIPT.format(**STAGES[stage], seconds=seconds, reaction=reaction)
    words = [sys.executable, "-c", script, *replay]
    return subprocess.run(words, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("reaction", ["pass", "raise ImportError"])
def test_a_signal_is_neither_lost_nor_a_crash(replay, stage, reaction):
    done = run(replay, stage, 300, reaction)
    assert done.returncode == 0 and "Traceback" not in done.stderr
    assert len(done.stdout.splitlines()) <= 1


def test_a_replay_that_is_stuck_on_its_reader_ends(replay, tmp_path):
    log = tmp_path / "log"
    with Daemon(*replay, "--log", log, reading=False) as daemon:
        eventually(lambda: log.exists() and log.stat().st_size > 50_000)
        daemon.stop()


def test_a_full_disk_under_stdout_is_one_message():
    with Path("/dev/full").open("w") as full:
        words = [installed("edge-localize"), "schema"]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "No space" in done.stderr
