"""`edge-train phase-cnn`."""

from hearwhere.train.cli.site_training import site_command

phase_cnn = site_command(
    "phase-cnn",
    "hearwhere.train.phase_cnn.network",
    "Train SSLIDE's CNN baseline for one rig in one room.",
)
