"""What a repository's own files say about how its tests are set up. Only a test run confirms it."""
