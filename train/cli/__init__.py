"""The `edge-train` command, one file a subcommand."""
