"""Options that several `edge-train` commands share."""

import click

from hearwhere.edge.cli.options import PATH

speech_option = click.option(
    "--speech", type=PATH, required=True, help="A folder of speech files named SPEAKER-anything."
)
noise_option = click.option("--noise", type=PATH, help="A folder of noise recordings.")
sounds_option = click.option("--sounds", type=PATH, help="A folder made by `edge-train sounds`.")
work_option = click.option(
    "--work", type=PATH, default="runs", help="For scenes, checkpoints and results."
)
seed_option = click.option("--seed", type=click.IntRange(0), default=0)
device_option = click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
evaluate_option = click.option(
    "--evaluate/--no-evaluate", default=True, help="On the held-out speakers."
)
