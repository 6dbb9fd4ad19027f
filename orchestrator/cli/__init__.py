"""The command line. Each command imports what is heavy itself, so that `--help` is quick."""
