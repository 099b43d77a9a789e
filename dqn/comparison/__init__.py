"""Comparing runs: statistics over seeds, as tables, figures and an HTML report."""
