"""Office work on files in six domains. Each task's output is a table, which is checked exactly."""
