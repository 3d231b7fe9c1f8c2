"""Providers that are reached through a cloud, with that cloud's own credential library."""
