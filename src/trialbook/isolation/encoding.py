"""Lets the command work with any text, whatever the locale."""

import io
import os
import sys


def admit_any_text() -> None:
    """In the C locale, Python outside its UTF-8 mode can neither print nor name a file beyond ASCII.

    The process then starts again in that mode, which reads and writes ASCII as before.
    """
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
