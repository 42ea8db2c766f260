"""The command line that `edge-train sslide` and `edge-train phase-cnn` share."""

import importlib
import math
from dataclasses import replace
from pathlib import Path

import click

from hearwhere.edge.cli.options import rig_argument
from hearwhere.edge.errors import InputError
from hearwhere.train.cli.options import (
    device_option,
    evaluate_option,
    seed_option,
    speech_option,
    work_option,
)

preset_option = click.option(
    "--preset",
    type=click.Choice(["tiny", "quick", "small", "paper"]),
    default="small",
    help="tiny only checks the set-up; quick is a rough first look; small suits a CPU; "
    "paper is full size and needs a GPU.",
)
epochs_option = click.option("--epochs", type=click.IntRange(1), help="In place of the preset's.")

_LONGEST_RT60_S = 2.0


def site_command(name: str, presets_module: str, summary: str) -> click.Command:
    """The command that trains the method `name` by the `PRESETS` of a module."""

    @click.command(name, help=summary)
    @rig_argument
    @click.option("--room", type=float, nargs=3, required=True, metavar="X Y Z", help="In metres.")
    @click.option(
        "--origin",
        type=float,
        nargs=3,
        default=(0, 0, 0),
        metavar="X Y Z",
        help="Where the rig's origin is, from the room's corner.",
    )
    @click.option(
        "--rt60",
        type=float,
        nargs=2,
        default=(0.2, 0.8),
        metavar="LOW HIGH",
        help="The range of the room's reverberation time, in seconds.",
    )
    @speech_option
    @work_option
    @preset_option
    @click.option("--positions", type=click.IntRange(2), help="Talkers to simulate, a second each.")
    @epochs_option
    @evaluate_option
    @device_option
    @seed_option
    def command(
        rig_file: Path,
        room: tuple[float, float, float],
        origin: tuple[float, float, float],
        rt60: tuple[float, float],
        speech: Path,
        work: Path,
        preset: str,
        positions: int | None,
        epochs: int | None,
        evaluate: bool,
        device: str,
        seed: int,
    ) -> None:
        from hearwhere.edge.rig.load import load_rig
        from hearwhere.train.scenes.corpus import speech_corpus
        from hearwhere.train.sslide.site import Scenes, Site

        if not 0 < rt60[0] <= rt60[1] <= _LONGEST_RT60_S:
            raise InputError(
                f"--rt60 is {rt60[0]:g} to {rt60[1]:g}. Give seconds, above 0 and at most "
                f"{_LONGEST_RT60_S:g}, the lower first."
            )
        if not all(map(math.isfinite, (*room, *origin))):
            raise InputError("--room or --origin is not finite. Give plain numbers, in metres.")
        site, corpus = Site(load_rig(rig_file), room, origin), speech_corpus(speech, "train")
        held_out = speech_corpus(speech, "held-out") if evaluate else None

        from hearwhere.train.sslide import pipeline
        from hearwhere.train.sslide.team import joined_team

        recipe = importlib.import_module(presets_module).PRESETS[preset]
        recipe = replace(recipe, positions=positions or recipe.positions, seed=seed)
        recipe = replace(recipe, epochs=epochs or recipe.epochs)
        scenes = Scenes(site, corpus, rt60, pipeline.CLIP_FRAMES, varied=not recipe.as_published)
        with joined_team(device) as team:
            pipeline.train_for_site(scenes, recipe, team, work)
        if team.leads:
            click.echo(f"Wrote {work / name}.onnx", err=True)
        if team.leads and held_out is not None:
            unheard = replace(scenes, speech=held_out)
            click.echo(pipeline.compare_exports(unheard, recipe, rig_file, work), nl=False)

    return command
