"""A trial table goes in and figures come out, with no I/O."""
