"""CPU seconds for a second of audio by each method, and two baselines beside pyroomacoustics."""

from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import pyroomacoustics
import scenes
import timing
from tqdm import tqdm

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.conventions import RATE_HZ
from hearwhere.edge.features.grid import Kind
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.narrowband import END_BIN, FIRST_BIN, FRAME, HOP
from hearwhere.edge.methods.registry import METHODS, load_method

_FOUR_MICROPHONES = ("lin4", "resp4")
_TIED_TO_A_RIG = ("sslide", "phase-cnn")
_PEERS = {"srp-phat": "SRP", "music": "NormMUSIC"}


@click.command(help=__doc__)
@click.option("--method", "names", type=click.Choice(list(METHODS)), multiple=True)
@scenes.speech_option
@timing.rounds_option
def main(names: tuple[str, ...], speech: Path | None, rounds: int) -> None:
    chosen = names or tuple(METHODS)
    rigs = (*_FOUR_MICROPHONES, scenes.PAPER_ROOM)
    heard = {rig: scenes.conversation(rig, speech) for rig in rigs}
    contenders = {
        f"{name} {rig}": _pipeline(name, heard[rig])
        for name in tqdm(chosen, "loading")
        for rig in (rigs[-1:] if name in _TIED_TO_A_RIG else _FOUR_MICROPHONES)
    }
    costs = {k: timing.spread(v, ".4f") for k, v in timing.interleaved(contenders, rounds).items()}
    timing.print_table(
        f"CPU s for a second of speech, from samples to tracks: median (range) of {rounds} rounds",
        [
            {"method": name} | {rig: costs.get(f"{name} {rig}", "") for rig in rigs}
            for name in chosen
        ],
    )
    rows = [
        {"method": name, "array": rig} | _beside_peer(name, heard[rig], rounds)
        for name in chosen
        if name in _PEERS
        for rig in _FOUR_MICROPHONES
    ]
    if rows:
        timing.print_table("The same frames, bins and number of directions, one map a step", rows)


def _load(name: str, scene: scenes.Scene) -> Method:
    return load_method(name, scene.rig, Options(backend="onnxruntime"))


def _timed(listen: Callable[[], None], scene: scenes.Scene) -> Callable[[], float]:
    listen()  # loads the kernels
    return lambda: timing.call_cpu_s(listen) / scene.seconds


def _pipeline(name: str, scene: scenes.Scene) -> Callable[[], float]:
    localizer = Localizer(scene.rig, _load(name, scene))
    blocks = array_blocks(scene.audio, scene.rig)

    def listen() -> None:
        for block in blocks:
            localizer.step(block)

    return _timed(listen, scene)


def _beside_peer(name: str, scene: scenes.Scene, rounds: int) -> dict[str, str]:
    """The peer is given its spectra for nothing, and only for the steps in which we steer."""
    rig = scene.rig
    estimator, stft = (
        _load(name, scene).estimator(rig.subarrays[0]),
        Stft(len(rig.mics), FRAME, HOP),
    )
    steps = [block.samples[rig.columns] for block in array_blocks(scene.audio, rig)]
    voiced = [
        spectra.transpose(0, 2, 1)
        for samples in steps
        for spectra in [stft(samples)]
        if len(estimator.estimate(samples).scores)
    ]
    count, dim = len(estimator.grid.points), 2 if estimator.grid.kind == Kind.LINE else 3
    doa = pyroomacoustics.doa.algorithms[_PEERS[name]](
        rig.mics[:, :dim].T, RATE_HZ, FRAME, rig.speed_of_sound, dim=dim, n_grid=count
    )

    def ours() -> None:
        for samples in steps:
            estimator.estimate(samples).scores.sum(axis=0).argmax()

    def theirs() -> None:
        for spectra in voiced:
            doa.locate_sources(spectra, freq_bins=np.arange(FIRST_BIN, END_BIN))

    found = timing.interleaved({"ours": _timed(ours, scene), "pra": _timed(theirs, scene)}, rounds)
    return {
        "directions": str(count),
        "ours": timing.spread(found["ours"], ".4f"),
        "pyroomacoustics": timing.spread(found["pra"], ".4f"),
        "times as fast": timing.spread(found["pra"] / found["ours"], ".1f"),
    }


if __name__ == "__main__":
    main()
