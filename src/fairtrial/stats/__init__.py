"""Pure functions on arrays. docs/statistics.md explains each method and its error rates."""
