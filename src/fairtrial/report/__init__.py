"""Views of results. Each is a list of blocks that any renderer can draw."""
