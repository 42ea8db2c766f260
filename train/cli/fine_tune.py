"""`edge-train fine-tune`."""

from dataclasses import replace
from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH, force_option, rig_argument
from hearwhere.train.cli.options import (
    device_option,
    noise_option,
    seed_option,
    sounds_option,
    speech_option,
    work_option,
)


@click.command("fine-tune")
@rig_argument
@click.argument("recording", type=PATH)
@click.option("--out", type=PATH, required=True, help="The ONNX file to write.")
@speech_option
@noise_option
@sounds_option
@click.option("--model", type=PATH, help="The model to start from, in place of the shipped one.")
@click.option(
    "--preset",
    type=click.Choice(["tiny", "small"]),
    default="small",
    help="tiny only checks the set-up.",
)
@work_option
@force_option
@device_option
@seed_option
def fine_tune(
    rig_file: Path,
    recording: Path,
    out: Path,
    speech: Path,
    noise: Path | None,
    sounds: Path | None,
    model: Path | None,
    preset: str,
    work: Path,
    force: bool,
    device: str,
    seed: int,
) -> None:
    """Adapt the default model to your robot, from a few minutes of it with nobody speaking.

    If that makes it no better, --out gets the model as it was.
    """
    from hearwhere.edge.features.direct_path import SETTINGS
    from hearwhere.edge.inference.model_file import load_model
    from hearwhere.edge.output_files import check_output, saving
    from hearwhere.edge.rig.load import load_rig
    from hearwhere.train.fine_tuning.recording import read_robots
    from hearwhere.train.scenes.signals import read_recordings

    start = load_model(model, "direct-path", SETTINGS)
    inputs = rig_file, recording, start.path
    check_output(out, force, inputs)
    to_train, to_test = read_robots(load_rig(rig_file), recording)

    # Torch is slow to import, so it comes after the checks.
    from hearwhere.train.fine_tuning import pipeline
    from hearwhere.train.fitting import pick_device

    training = pipeline.Material(read_recordings(speech, noise, sounds, "train"), to_train)
    test = pipeline.Material(read_recordings(speech, noise, sounds, "held-out"), to_test)
    recipe = replace(pipeline.PRESETS[preset], seed=seed)
    outcome = pipeline.fine_tune(start, training, test, work, recipe, pick_device(device))
    click.echo(outcome.table, nl=False)
    with saving(out, force, inputs) as partial:
        partial.write_bytes(outcome.model.read_bytes())
    verdict = "" if outcome.improved else ", as it was before: tuning did not make it better"
    click.echo(f"Wrote {out}{verdict}.", err=True)
