"""The entry point of `edge-train`."""

import importlib.util

import click

from hearwhere.edge.cli.shell import SETTINGS, run_command
from hearwhere.edge.errors import HearwhereError
from hearwhere.train.cli.demo_recording import demo_recording
from hearwhere.train.cli.direct_path import direct_path
from hearwhere.train.cli.error_model import error_model
from hearwhere.train.cli.evaluate import evaluate
from hearwhere.train.cli.fine_tune import fine_tune
from hearwhere.train.cli.fsgcc_cnn import fsgcc_cnn
from hearwhere.train.cli.phase_cnn import phase_cnn
from hearwhere.train.cli.reproduce_fsgcc import reproduce_fsgcc
from hearwhere.train.cli.reproduce_sslide import reproduce_sslide
from hearwhere.train.cli.sounds import sounds
from hearwhere.train.cli.sslide import sslide
from hearwhere.train.cli.tracker import tracker

reproduce = click.Group(
    "reproduce", [reproduce_sslide, reproduce_fsgcc], help="Rerun a paper's experiments."
)
COMMANDS = [
    demo_recording,
    direct_path,
    error_model,
    evaluate,
    fine_tune,
    fsgcc_cnn,
    phase_cnn,
    reproduce,
    sounds,
    sslide,
    tracker,
]


@click.group(commands=COMMANDS, context_settings=SETTINGS)
@click.version_option(package_name="hearwhere")
def edge_train() -> None:
    """Simulate, fit, quantize and evaluate. Run a command again to resume it."""
    for package in ("torch", "pyroomacoustics", "cma", "joblib", "tqdm"):
        if importlib.util.find_spec(package) is None:
            raise HearwhereError(
                f"edge-train needs {package}. Run `pip install '.[train]'` in the hearwhere folder."
            )


def main() -> None:
    """Run the command line."""
    run_command(edge_train)
