"""Writes a document as terminal text, Markdown or HTML."""
