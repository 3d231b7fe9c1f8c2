"""Rust projects that Cargo builds."""
