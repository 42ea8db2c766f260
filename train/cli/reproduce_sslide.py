"""`edge-train reproduce sslide`."""

from dataclasses import replace
from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH
from hearwhere.edge.output_files import vacated
from hearwhere.train.cli.options import device_option, seed_option, speech_option, work_option
from hearwhere.train.cli.site_training import epochs_option, preset_option


@click.command("sslide")
@speech_option
@work_option
@preset_option
@click.option(
    "--mird", type=PATH, help="The MIRD database's folder; else a simulated twin is used."
)
@click.option("--measured", type=PATH, help="The folder of measured sets, as for `evaluate`.")
@epochs_option
@click.option("--test-frames", type=click.IntRange(1), help="The most to score, for each cell.")
@click.option(
    "--only", multiple=True, metavar="PATTERN", help="Run only such jobs, as in 'room-0.6.frame.*'."
)
@click.option("--jobs", type=click.IntRange(1), default=1, help="How many to run side by side.")
@device_option
@seed_option
def reproduce_sslide(
    speech: Path,
    work: Path,
    preset: str,
    mird: Path | None,
    measured: Path | None,
    epochs: int | None,
    test_frames: int | None,
    only: tuple[str, ...],
    jobs: int,
    device: str,
    seed: int,
) -> None:
    """Rerun SSLIDE's tables 1 to 3 and its error CDFs, beside the paper's figures."""
    from hearwhere.train.scenes.corpus import speech_corpus

    corpus = speech_corpus(speech, "train")

    from hearwhere.train.fitting import pick_device
    from hearwhere.train.sslide.study.jobs import SCALES, Study
    from hearwhere.train.sslide.study.report import Report
    from hearwhere.train.sslide.study.sets import Inputs, data_sets

    scale = replace(SCALES[preset], test_frames=test_frames or SCALES[preset].test_frames)
    inputs = Inputs(corpus, scale, seed, mird, measured)
    study, sets = Study(inputs, preset, epochs, work), data_sets(inputs, work)
    study.run(list(study.jobs(sets, pick_device(device))), only, jobs)
    report = Report(study, sets, study.results())
    vacated(study.folder / "results.md").write_text(report.markdown(), encoding="utf-8")
    report.plot(vacated(study.folder / "sslide-cdf.png"))
    click.echo(report.markdown(), nl=False)
    click.echo(f"Wrote results.md and sslide-cdf.png in {study.folder}", err=True)
