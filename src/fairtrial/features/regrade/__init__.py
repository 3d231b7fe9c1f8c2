"""`fairtrial regrade`: grade stored patches again after correcting a task."""
