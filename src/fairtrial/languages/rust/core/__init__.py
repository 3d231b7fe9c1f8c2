"""Rust's rules for grading. Like all such rules, they use only the standard library."""
