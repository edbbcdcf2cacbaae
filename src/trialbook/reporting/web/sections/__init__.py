"""One file for each section of the report. Each words and lays out figures, and computes none."""
