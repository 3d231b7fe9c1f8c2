"""Installing packages and starting services in the sandbox, for any language."""
