"""`fairtrial audit`: show signs that a pass was not earned."""
