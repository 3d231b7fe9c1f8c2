"""One small adapter for each harness."""
