"""Run a command in an envelope. A sandbox knows nothing of agents or tests."""
