"""Reading Python source code."""

SYNTAX = None
