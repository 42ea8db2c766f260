"""The `edge-localize` command, one file a subcommand."""
