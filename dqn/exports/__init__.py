"""Exporting a saved agent to the formats of other tools."""
