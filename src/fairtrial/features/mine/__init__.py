"""`fairtrial mine`: turn commits into validated tasks."""
