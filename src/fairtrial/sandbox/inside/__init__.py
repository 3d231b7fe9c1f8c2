"""Code that also runs inside containers, under whatever Python 3 the image has."""
