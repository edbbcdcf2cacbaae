"""Why trials fail, and which tasks to doubt."""
