"""The `replay` command line. Modules here import little until a command runs, to keep `--help` quick."""
