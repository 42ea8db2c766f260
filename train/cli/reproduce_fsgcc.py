"""`edge-train reproduce fsgcc`."""

from dataclasses import replace
from pathlib import Path

import click

from hearwhere.train.cli.options import device_option, seed_option, speech_option, work_option


@click.command("fsgcc")
@speech_option
@work_option
@click.option(
    "--preset",
    type=click.Choice(["tiny", "paper"]),
    default="paper",
    help="tiny only checks the set-up; paper is the whole experiment.",
)
@click.option(
    "--frames",
    type=click.IntRange(1, 8),
    default=1,
    help="Over the paper's 1: also train a network on this many frames of each set-up.",
)
@device_option
@seed_option
def reproduce_fsgcc(
    speech: Path, work: Path, preset: str, frames: int, device: str, seed: int
) -> None:
    """Figures 3 and 4 of the CNN FS-GCC paper. Tables and plots go to WORK/fsgcc-PRESET."""
    from hearwhere.train.fitting import pick_device
    from hearwhere.train.fsgcc.report import write_report
    from hearwhere.train.fsgcc.reproduce import PRESETS, reproduce
    from hearwhere.train.scenes.corpus import speech_corpus

    plan, folder = PRESETS[preset], work / f"fsgcc-{preset}"
    plan = replace(plan, frames=frames, schedule=replace(plan.schedule, seed=seed))
    corpora = speech_corpus(speech, "train"), speech_corpus(speech, "held-out")
    results = reproduce(*corpora, folder, plan, pick_device(device))
    click.echo(write_report(folder, results), nl=False)
    click.echo(f"Wrote {folder / 'results.md'}, results.csv and the plots", err=True)
