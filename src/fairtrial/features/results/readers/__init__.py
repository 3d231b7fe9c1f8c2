"""One reader for each format of results that another tool writes."""
