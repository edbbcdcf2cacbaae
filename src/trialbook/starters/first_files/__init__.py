"""What `init` copies."""
