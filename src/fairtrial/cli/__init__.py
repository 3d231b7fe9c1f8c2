"""One small file for each command: parse, call, print. Heavy imports wait for their command."""
