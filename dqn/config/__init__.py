"""Resolving the user's keys into a complete, validated config."""
