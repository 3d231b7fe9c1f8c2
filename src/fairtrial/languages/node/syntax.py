"""Reading JavaScript source code."""

SYNTAX = None
