"""Python projects, tested with pytest or with Django's own runner."""
