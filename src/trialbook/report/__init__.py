"""Shows figures to people."""
