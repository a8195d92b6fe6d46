"""Benchmarks. Run `python -m scripts.bench --help`."""
