"""Find signs that a pass was not earned. A flag quotes its evidence, and changes no grade.

These are searches of text. Finding nothing does not show that a trial is clean.
"""
