"""The functions behind the package's public names and the commands."""
