"""The grader of an exported task, which runs in another tool's container."""
