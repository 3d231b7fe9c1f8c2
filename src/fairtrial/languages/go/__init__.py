"""Go projects, with or without modules."""
