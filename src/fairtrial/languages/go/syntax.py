"""Reading Go source code."""

SYNTAX = None
