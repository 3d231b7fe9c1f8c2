"""The features. Each folder holds a command with its logic, its result types and its view."""
