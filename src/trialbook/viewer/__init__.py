"""Serves trials to a browser on this machine.

`sources` reads the paths, `indexing` reads each trial in full, and `library` keeps both up to date. A request
gets a `catalogue` of that moment, which `filters` selects from. `server` lists the pages.
"""
