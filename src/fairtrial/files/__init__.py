"""Reading and writing files: trees of files, text, YAML, tables, JSON and the cache."""
