"""A package, so that this `tests` is found before one that a dependency installs."""
