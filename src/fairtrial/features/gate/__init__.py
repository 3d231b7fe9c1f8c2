"""`fairtrial gate`: decide whether a candidate may replace the baseline."""
