"""The commands for getting started: `demo`, `doctor`, `init` and `schema`."""
