"""Python, tested with pytest."""
