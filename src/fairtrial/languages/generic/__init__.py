"""Any language, tested by the user's own command or by a task's check script."""
