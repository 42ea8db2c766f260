"""`edge-train direct-path`."""

from dataclasses import replace
from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH
from hearwhere.train.cli.options import (
    device_option,
    evaluate_option,
    noise_option,
    seed_option,
    sounds_option,
    speech_option,
    work_option,
)


@click.command("direct-path")
@speech_option
@noise_option
@sounds_option
@work_option
@click.option(
    "--preset",
    type=click.Choice(["tiny", "brief", "small", "full"]),
    default="small",
    help="tiny only checks the set-up; brief needs --start-from; small suits a CPU, full a GPU.",
)
@click.option("--start-from", type=PATH, help="An INT8 model to go on from, in place of nothing.")
@click.option(
    "--rooms", type=click.IntRange(1), help="Rooms to simulate, in place of the preset's."
)
@click.option("--steps", type=click.IntRange(1), help="Training steps, likewise.")
@evaluate_option
@device_option
@seed_option
def direct_path(
    speech: Path,
    noise: Path | None,
    sounds: Path | None,
    work: Path,
    preset: str,
    start_from: Path | None,
    rooms: int | None,
    steps: int | None,
    evaluate: bool,
    device: str,
    seed: int,
) -> None:
    """Make the default method's model: simulate, fit, export, quantize and evaluate."""
    from hearwhere.train.direct_path.pipeline import PRESETS, compare_models, train_direct_path
    from hearwhere.train.evaluation.suite import Material
    from hearwhere.train.fitting import pick_device
    from hearwhere.train.scenes.corpus import noise_corpus, speech_corpus
    from hearwhere.train.scenes.signals import read_recordings

    recipe = PRESETS[preset]
    recipe = replace(recipe, rooms=rooms or recipe.rooms, steps=steps or recipe.steps, seed=seed)
    recordings = read_recordings(speech, noise, sounds, "train")
    held_out = None
    if evaluate:
        held_out = Material(
            speech_corpus(speech, "held-out"),
            noise_corpus(noise, "held-out"),
            seed,
            recipe.evaluation_scale,
        )
    float_path, path = train_direct_path(recordings, work, recipe, pick_device(device), start_from)
    click.echo(f"Wrote {path}", err=True)
    if held_out is not None:
        click.echo(compare_models({"float": float_path, "INT8": path}, held_out, work), nl=False)
