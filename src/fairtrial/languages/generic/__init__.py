"""Any language, through a command of the user's that reports in JUnit XML or TAP."""
