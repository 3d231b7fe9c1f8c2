"""What all commands share: common options, printing, and the layout of help."""
