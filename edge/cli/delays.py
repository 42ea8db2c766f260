"""`edge-localize delays`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH, backend_option, rig_argument


@click.command()
@rig_argument
@click.argument("recording", type=PATH)
@click.option(
    "--pair",
    "pairs",
    type=(int, int),
    multiple=True,
    metavar="A B",
    help="Two channels of the recording. Default: every pair that shares a clock.",
)
@click.option(
    "--method",
    type=click.Choice(["fsgcc-cnn", "fsgcc-wsvd", "fsgcc-svd", "gcc-phat"]),
    default="fsgcc-cnn",
    help="How to clean the correlations.",
)
@click.option("--model", type=PATH, help="An ONNX file from edge-train fsgcc-cnn.")
@backend_option
def delays(
    rig_file: Path,
    recording: Path,
    pairs: tuple[tuple[int, int], ...],
    method: str,
    model: Path | None,
    backend: str,
) -> None:
    """Write one JSON line of delays between microphones every 64 ms.

    A delay is positive when the pair's first channel hears the sound later.
    """
    import orjson

    from hearwhere.edge.capture.files import file_blocks
    from hearwhere.edge.hearing.pair_delays import pair_delays
    from hearwhere.edge.methods.base import Options
    from hearwhere.edge.outputs.lines import LINE_VERSION
    from hearwhere.edge.outputs.stdout import Stdout
    from hearwhere.edge.rig.load import load_rig

    rig, stdout = load_rig(rig_file), Stdout()
    blocks = file_blocks(recording, rig)
    for step in pair_delays(rig, blocks, method, Options(model, backend), pairs):
        line = {"t": step.t, "pairs": step.pairs, "version": LINE_VERSION}
        stdout.put(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
