"""Tells whether there is anyone to show progress to."""

import sys


def someone_is_watching() -> bool:
    """Return True in a terminal or a notebook."""
    return bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
