"""What is known about each programming language, with one folder for each."""
