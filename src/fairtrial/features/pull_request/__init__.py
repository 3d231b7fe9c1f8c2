"""The `pull-request` command: test a change of instructions in CI, and comment on it."""
