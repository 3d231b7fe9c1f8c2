"""`fairtrial export` and `fairtrial replay`: give runs and tasks to other tools and people."""
