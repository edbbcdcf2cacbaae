"""Reads rows and cells as people save them. Knows nothing of trials or tasks."""
