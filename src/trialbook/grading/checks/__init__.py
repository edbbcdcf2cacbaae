"""The checks that code decides, one file for each family."""
