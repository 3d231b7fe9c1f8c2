"""Which tasks of the suite a command works on."""
