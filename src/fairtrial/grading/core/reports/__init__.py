"""Parsers of JUnit XML, TAP and our own reporters' events. Bad input raises no error."""
