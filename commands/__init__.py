"""One file per command, each with its typed `Config` and a `run` that takes it."""
