"""From the bytes that an agent changed to a grade."""
