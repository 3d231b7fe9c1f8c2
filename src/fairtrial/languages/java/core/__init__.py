"""Java's rules for grading. Like any language's core, they use only the standard library."""
