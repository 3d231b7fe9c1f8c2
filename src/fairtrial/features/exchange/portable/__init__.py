"""A task as a container image and a grader that work without fairtrial."""
