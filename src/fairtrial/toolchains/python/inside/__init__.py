"""Scripts that run in the sandbox, under the project's own interpreter."""
