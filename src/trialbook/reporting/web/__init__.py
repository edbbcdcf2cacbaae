"""The full report: one HTML page, or its summary in Markdown."""
