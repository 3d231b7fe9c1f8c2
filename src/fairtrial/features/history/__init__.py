"""The `history` command: one arm over time, with an alarm for drift."""
