"""`fairtrial run`: run every arm on every task."""
