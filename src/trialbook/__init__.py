"""Measure how often an AI agent really finishes its tasks."""
