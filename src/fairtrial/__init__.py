"""Find out which coding agent works on your repository, and whether the gap is real."""
