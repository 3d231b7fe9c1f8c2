"""Files that people type, read into records with errors that name the line."""
