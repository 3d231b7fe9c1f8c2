"""Read other tools' results. To add a format, write a module here and list it in registry.py."""
