"""The programs that run pytest and Django's test runner inside the sandbox."""
