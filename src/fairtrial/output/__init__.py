"""Showing results: blocks of text for the terminal and Markdown, number formats, and JSON."""
