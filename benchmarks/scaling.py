"""How the default method's cost grows with microphones, arrays and area, beside its FFTs alone."""

from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
import scenes
import timing
from tqdm import tqdm

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.features.direct_path import FRAME, FRAMES
from hearwhere.edge.features.short_fft import real_fft, twiddles
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
from hearwhere.edge.outputs.lines import step_line
from hearwhere.train.evaluation.suite import Tables
from hearwhere.train.scenes.arrays import ring


def _rigs() -> Iterator[tuple[str, Tables]]:
    for count in (2, 4, 8, 16, 32):
        yield f"line of {count} at 2.6 cm", {"array": [{"ula": {"count": count, "spacing": 0.026}}]}
    for count in (4, 8, 16, 32):
        yield f"circle of {count}, 20 cm", {"array": [{"mics": ring(count, 0.1).tolist()}]}
    for count in (2, 4, 8):
        yield f"{count} lines of 4, own clocks", _spread(count, one_clock=False)
        yield f"{count} lines of 4, one clock", _spread(count, one_clock=True)
    for side_m in (5, 15, 50):
        area = {axis: [-side_m / 2, side_m / 2] for axis in "xy"}
        yield f"3 lines of 4, {side_m} m area", _spread(3, one_clock=False) | {"area": area}


def _spread(count: int, one_clock: bool) -> Tables:
    """Lines that face the middle from 2.4 m away, no two of them opposite each other."""
    angles = np.linspace(0, 2 * np.pi, count + 1, endpoint=False)[:count]
    arrays = [
        {
            "ula": {"count": 4, "spacing": 0.026},
            "position": [2.4 * np.cos(angle), 2.4 * np.sin(angle), 0],
            "yaw_deg": np.degrees(angle) + 180,
            "device": "all" if one_clock else str(index),
        }
        for index, angle in enumerate(angles.tolist())
    ]
    return {"array": arrays}


def _contenders(scene: scenes.Scene) -> dict[str, Callable[[], float]]:
    rig = scene.rig
    localizer = Localizer(rig, load_method(DEFAULT_METHOD, rig, Options(backend="onnxruntime")))
    blocks = array_blocks(scene.audio, rig)[:-1]
    frames = np.ones((len(rig.mics), FRAMES, FRAME), np.float32)
    turns, stft = twiddles(FRAME), np.empty((2, len(rig.mics), FRAMES, FRAME // 2), np.float32)

    def localize() -> None:
        for block in blocks:
            step_line(localizer.step(block))

    def transform() -> None:
        for _ in blocks:
            real_fft(frames, turns, stft)

    localize()  # loads the kernels
    return {
        name: lambda work=work: 1000 * timing.call_cpu_s(work) / scene.seconds
        for name, work in (("ours", localize), ("fft", transform))
    }


@click.command(help=__doc__)
@scenes.speech_option
@timing.rounds_option
def main(speech: Path | None, rounds: int) -> None:
    rows = []
    for name, tables in tqdm(list(_rigs())):
        found = timing.interleaved(_contenders(scenes.around_rig(tables, speech)), rounds)
        rows.append(
            {
                "rig": name,
                "CPU ms a second": timing.spread(found["ours"], ".1f"),
                "over its FFTs": timing.spread(found["ours"] / found["fft"], ".0f"),
            }
        )
    timing.print_table(f"From samples to lines: median (range) of {rounds} rounds", rows)


if __name__ == "__main__":
    main()
