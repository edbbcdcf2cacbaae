"""Turns books, tables and other tools' logs into the trial table."""
