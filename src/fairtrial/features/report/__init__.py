"""`fairtrial report`: each arm's scores, in the terminal or as a web page."""
