"""The suites of scripts/benchmark.py.

A suite is a function of one `SeedSelector`. Its docstring is its description in `--help`.
"""
