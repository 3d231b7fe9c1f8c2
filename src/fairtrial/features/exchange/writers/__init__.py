"""One writer for each format that we export."""
