"""`edge-train evaluate`."""

from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH, method_options
from hearwhere.train.cli.options import noise_option, seed_option, sounds_option, work_option

_GROUPS = ("paper-room", "people", "noise", "robots", "lively", "hand-built", "voices", "measured")


@click.command()
@click.option(
    "--speech", type=PATH, help="Simulate the suite from this folder's held-out speakers."
)
@noise_option
@sounds_option
@click.option("--measured", type=PATH, help="A folder of the measured sets, to score as well.")
@click.option("--group", "groups", type=click.Choice(_GROUPS), multiple=True, help="Default: all.")
@click.option("--only", default="", help="Only the sets whose names hold this text.")
@click.option(
    "--scale", type=click.FloatRange(0, 100, True), default=1.0, help="Of the suite's size."
)
@click.option("--rig", type=PATH, help="With --labels: score your own recordings instead.")
@click.option("--labels", type=PATH, help="A CSV file; see docs/evaluation.md.")
@method_options
@work_option
@seed_option
def evaluate(
    speech: Path | None,
    noise: Path | None,
    sounds: Path | None,
    measured: Path | None,
    groups: tuple[str, ...],
    only: str,
    scale: float,
    rig: Path | None,
    labels: Path | None,
    method: str,
    model: Path | None,
    backend: str,
    work: Path,
    seed: int,
) -> None:
    """Score a method through edge-localize. The table and plot go to WORK/evaluation-METHOD."""
    from tqdm import tqdm

    from hearwhere.train.evaluation.groups import suite_sets
    from hearwhere.train.evaluation.labels import LabelledSet
    from hearwhere.train.evaluation.report import table, write_report
    from hearwhere.train.evaluation.runner import evaluate_set
    from hearwhere.train.evaluation.suite import Material
    from hearwhere.train.scenes.corpus import noise_corpus, sound_library, speech_corpus

    if rig is not None and labels is not None and speech is None:
        sets = [LabelledSet(labels.stem, rig, labels)]
    elif speech is not None and rig is None and labels is None:
        corpora = speech_corpus(speech, "held-out"), noise_corpus(noise, "held-out")
        library = sound_library(sounds, "held-out")
        material = Material(*corpora, seed, scale, measured and measured.resolve(), library)
        sets = suite_sets(groups or _GROUPS, material, work, only)
    else:
        raise click.UsageError("Give --speech for the suite, or --rig and --labels for your own.")
    if not sets:
        raise click.UsageError("No set matches. Loosen --only or --group, or give --measured.")
    options = [
        f"--method={method}",
        f"--backend={backend}",
        *([f"--model={model}"] if model else []),
    ]
    results = [
        evaluate_set(labelled, options) for labelled in tqdm(sets, "scoring", disable=len(sets) < 2)
    ]
    write_report(work / f"evaluation-{method}", results)
    click.echo(table(results), nl=False)
