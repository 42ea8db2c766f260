"""`edge-train tracker`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH
from hearwhere.edge.methods.registry import DEFAULT_METHOD, METHODS
from hearwhere.train.cli.options import noise_option, speech_option, work_option


@click.command()
@speech_option
@noise_option
@work_option
@click.option("--method", type=click.Choice(list(METHODS)), default=DEFAULT_METHOD)
@click.option("--model", type=PATH, help="The method's ONNX file, which is updated in place.")
@click.option("--trials", type=click.IntRange(1), default=1500, help="Parameter sets to try.")
@click.option("--only", default="", help="Only the sets of scenes whose names hold this text.")
@click.option("--scale", type=click.FloatRange(0, 100, True), default=1.0, help="Of their number.")
@click.option("--seed", type=click.IntRange(1), default=1, help="The suite's own rooms are seed 0.")
def tracker(
    speech: Path,
    noise: Path | None,
    work: Path,
    method: str,
    model: Path | None,
    trials: int,
    only: str,
    scale: float,
    seed: int,
) -> None:
    """Fit the tracker's parameters to a method's peaks, in scenes of training speakers.

    Without --model, the result is WORK/tracker.json, for edge/models.
    """
    from hearwhere.train.evaluation.suite import Material
    from hearwhere.train.scenes.corpus import noise_corpus, speech_corpus
    from hearwhere.train.tracker.pipeline import fit_tracker

    material = Material(speech_corpus(speech, "train"), noise_corpus(noise, "train"), seed, scale)
    click.echo(fit_tracker(material, only, method, model, work, trials), nl=False)
