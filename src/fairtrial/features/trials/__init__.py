"""`fairtrial trials`: list trials, or show one in full."""
