"""The parts of the page of `diagnose`."""
