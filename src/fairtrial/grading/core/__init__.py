"""The rules of grading. They use only the standard library, so that exports can copy them."""
