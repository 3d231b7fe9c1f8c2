"""The program that runs pytest inside the sandbox."""
