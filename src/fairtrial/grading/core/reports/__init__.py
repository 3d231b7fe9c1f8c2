"""Parsers of the report formats that several languages share. Bad input raises no error."""
