"""Optional libraries, imported when a format first needs one."""

import importlib
from typing import Any

from gillespie_dask.errors import MissingLibraryError


def require(module: str, *, install: str, purpose: str) -> Any:
    """Import a module, or raise an error that says what needs it and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingLibraryError(
            f"{purpose} needs a library that cannot be imported ({error}). "
            f"Install it with: pip install {install}"
        ) from error
