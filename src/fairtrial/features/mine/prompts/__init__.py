"""Write a task's prompt, and find what it must state to be fair."""
