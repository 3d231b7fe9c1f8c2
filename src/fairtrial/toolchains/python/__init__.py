"""Python projects: uv builds the environment, and pytest runs pytest and unittest tests."""
