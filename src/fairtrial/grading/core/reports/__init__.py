"""Readers of structured test reports. None of them raises on what it is given."""
