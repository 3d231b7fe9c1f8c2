"""The user's settings, read from fairtrial.yaml."""
