"""`fairtrial cache`: show and free the disk space that the cache uses."""
