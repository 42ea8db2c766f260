"""`edge-train reproduce sslide`."""

import click


@click.command("sslide")
def reproduce_sslide() -> None:
    """Not written yet."""
