"""Jobs in Docker or Podman containers, reached through nothing but their standard streams."""
