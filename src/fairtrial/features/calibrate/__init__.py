"""`fairtrial calibrate`: find resource limits that do not change the results."""
