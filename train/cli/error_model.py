"""`edge-train error-model`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH
from hearwhere.edge.methods.registry import METHODS
from hearwhere.edge.output_files import vacated
from hearwhere.train.cli.options import (
    noise_option,
    seed_option,
    sounds_option,
    speech_option,
    work_option,
)


@click.command("error-model")
@click.argument("method", type=click.Choice(list(METHODS)), metavar="METHOD")
@speech_option
@noise_option
@sounds_option
@work_option
@click.option("--model", type=PATH, help="The method's ONNX file, which is updated in place.")
@click.option("--rooms", type=click.IntRange(1), default=300)
@seed_option
def error_model(
    method: str,
    speech: Path,
    noise: Path | None,
    sounds: Path | None,
    work: Path,
    model: Path | None,
    rooms: int,
    seed: int,
) -> None:
    """Fit how far to trust the peaks of a method that serves any array.

    Without --model, the result is WORK/METHOD.errors.json, for edge/models.
    """
    import orjson

    from hearwhere.train.errors.fit import fit_method_errors
    from hearwhere.train.export import store_errors
    from hearwhere.train.scenes.signals import read_recordings

    recordings = read_recordings(speech, noise, sounds, "train")
    errors = fit_method_errors(method, model, recordings, work, rooms, seed)
    path = model or work / f"{method}.errors.json"
    if model is None:
        vacated(path).write_bytes(orjson.dumps(errors.to_json(), option=orjson.OPT_APPEND_NEWLINE))
    else:
        store_errors(model, errors)
    click.echo(f"Wrote {path}", err=True)
