"""`edge-train fsgcc-cnn`."""

from dataclasses import replace
from pathlib import Path

import click

from hearwhere.train.cli.options import (
    device_option,
    evaluate_option,
    noise_option,
    seed_option,
    speech_option,
    work_option,
)


@click.command("fsgcc-cnn")
@speech_option
@noise_option
@work_option
@click.option(
    "--preset",
    type=click.Choice(["tiny", "small", "full"]),
    default="small",
    help="tiny only checks the set-up; small made the shipped model on a CPU; full needs a GPU.",
)
@click.option(
    "--rooms", type=click.IntRange(2), help="Rooms to simulate, in place of the preset's."
)
@click.option("--epochs", type=click.IntRange(1), help="Training epochs, likewise.")
@evaluate_option
@device_option
@seed_option
def fsgcc_cnn(
    speech: Path,
    noise: Path | None,
    work: Path,
    preset: str,
    rooms: int | None,
    epochs: int | None,
    evaluate: bool,
    device: str,
    seed: int,
) -> None:
    """Make the FS-GCC denoiser for any spacing: simulate, fit, export, quantize and evaluate."""
    from hearwhere.train.fitting import pick_device
    from hearwhere.train.fsgcc.pipeline import PRESETS, compare_by_spacing, train_fsgcc
    from hearwhere.train.scenes.corpus import noise_corpus, speech_corpus

    recipe = PRESETS[preset]
    schedule = replace(recipe.schedule, epochs=epochs or recipe.schedule.epochs, seed=seed)
    recipe = replace(recipe, rooms=rooms or recipe.rooms, schedule=schedule)
    corpora = speech_corpus(speech, "train"), noise_corpus(noise, "train")
    held_out = None
    if evaluate:
        held_out = speech_corpus(speech, "held-out"), noise_corpus(noise, "held-out")
    float_path, path = train_fsgcc(*corpora, work, recipe, pick_device(device))
    click.echo(f"Wrote {path}", err=True)
    if held_out is not None:
        click.echo(compare_by_spacing(float_path, path, *held_out, work, recipe), nl=False)
