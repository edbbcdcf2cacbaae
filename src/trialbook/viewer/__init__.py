"""Serves a book to a browser on this machine."""
