"""Typed, immutable data and its validation."""
