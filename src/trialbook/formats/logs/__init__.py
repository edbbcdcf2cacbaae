"""One file for each format of another tool's logs."""
