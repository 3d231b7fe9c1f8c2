"""Build a project's environment, and run its tests."""
