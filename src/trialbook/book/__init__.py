"""One run in one SQLite file."""
