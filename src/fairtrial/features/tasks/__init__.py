"""`fairtrial tasks`: list, add and maintain the suite's tasks."""
