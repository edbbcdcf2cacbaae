"""One thin file for each command. Heavy libraries are imported inside the command."""
