"""`edge-localize doctor`."""

import sys
from pathlib import Path

import click

from hearwhere.edge.cli.options import PATH

_PARTS = ("devices", "backends", "pipeline")


@click.command()
@click.argument("rig_file", metavar="[RIG]", type=PATH, required=False)
@click.option("--only", type=click.Choice(_PARTS), multiple=True, help="Check just this part.")
@click.option("--seconds", type=click.FloatRange(0.25, 60), default=2.0, help="How long to listen.")
@click.option("--json", "as_json", is_flag=True, help="One JSON line a check.")
def doctor(rig_file: Path | None, only: tuple[str, ...], seconds: float, as_json: bool) -> None:
    """Check the microphones and the back ends. The exit status is 1 if a check fails.

    Without RIG, it checks the boards that are plugged in.
    """
    from hearwhere.edge.setup.doctor import examine

    failures = 0
    for finding in examine(rig_file, only or _PARTS, seconds):
        click.echo(finding.as_json() if as_json else finding.as_text())
        failures += finding.status == "fail"
    click.echo(f"Failed checks: {failures}." if failures else "No check failed.", err=True)
    sys.exit(min(failures, 1))
