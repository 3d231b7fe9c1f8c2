"""Suites, runs and snapshots on disk."""
