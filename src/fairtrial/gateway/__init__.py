"""The metering proxy between agents and their models. It alone holds the real keys."""
