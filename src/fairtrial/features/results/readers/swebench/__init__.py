"""Read SWE-bench's results, in which several files may describe one run and omit its failures."""
