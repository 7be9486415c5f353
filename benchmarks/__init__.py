"""Faintsight beside plain toolbox-style loops. Run `python -m benchmarks --help`."""
