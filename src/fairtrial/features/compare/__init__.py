"""`fairtrial compare`: say whether one arm is better than another."""
