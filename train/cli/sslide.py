"""`edge-train sslide`."""

from hearwhere.train.cli.site_training import site_command

sslide = site_command(
    "sslide", "hearwhere.train.sslide.network", "Train SSLIDE for one rig in one room."
)
