"""The built-in suites and their baseline agents."""
